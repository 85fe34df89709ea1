"""Where upstream keeps the program config of attention."""

from ttnn._schemas import CONFIGS

SDPAProgramConfig = CONFIGS["SDPAProgramConfig"]
