"""The architectures of the sweep. Any other can be named in the same way."""

_NAMES = {
    "transformers": """
        albert bert big_bird convbert deberta deberta-v2 distilbert electra ernie esm flaubert
        funnel layoutlm longformer megatron-bert mobilebert modernbert mpnet nystromformer rembert
        roberta roformer squeezebert xlm xlnet biogpt bloom codegen cohere ctrl falcon gemma gemma2
        gemma3_text glm gpt2 gpt_bigcode gpt_neo gpt_neox gptj granite llama mamba mamba2 mistral
        mixtral mpt nemotron olmo olmo2 opt phi phi3 qwen2 qwen2_moe qwen3 rwkv smollm3 stablelm
        starcoder2 xglm bart blenderbot m2m_100 marian mbart mt5 pegasus t5 umt5 whisper beit
        convnext convnextv2 cvt deit detr dinov2 dpt focalnet glpn levit mobilevit poolformer pvt
        regnet segformer swin swinv2 videomae vit yolos clip siglip audio-spectrogram-transformer
        hubert wav2vec2 wavlm
    """,
    "timm": """
        cait_xxs24_224 coat_lite_tiny convit_tiny convmixer_768_32 crossvit_tiny_240 davit_tiny
        dla34 dpn68 edgenext_xx_small efficientformerv2_s0 efficientvit_b0 ese_vovnet19b_dw
        eva02_tiny_patch14_224 fastvit_t8 gcvit_xxtiny ghostnetv2_100 gmlp_ti16_224 hrnet_w18_small
        inception_next_atto lcnet_050 mixer_s32_224 mixnet_s mobilenetv4_conv_small mobileone_s0
        nf_regnet_b0 pit_ti_224 repvgg_a0 res2net50_26w_4s resnest14d rexnet_100 skresnet18
        tf_efficientnetv2_b0 tiny_vit_5m_224 twins_svt_small xception41 xcit_nano_12_p16_224
    """,
    "torchvision": """
        alexnet densenet121 efficientnet_b0 googlenet inception_v3 maxvit_t mnasnet0_5 mobilenet_v2
        mobilenet_v3_small regnet_y_400mf resnet18 shufflenet_v2_x0_5 squeezenet1_1 swin_v2_t
        vgg11_bn vit_b_32 deeplabv3_mobilenet_v3_large fcn_resnet50 lraspp_mobilenet_v3_large
        r2plus1d_18 s3d
    """,
}

LIBRARIES = list(_NAMES)
ARCHITECTURES = [f"{library}:{name}" for library, names in _NAMES.items() for name in names.split()]
