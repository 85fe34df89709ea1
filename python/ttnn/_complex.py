"""Complex tensors. The ops on them are rows of the C library."""

from ttnn._tensor import Tensor


class ComplexTensor:
    """Two tensors of one shape: the real and the imaginary parts."""

    def __init__(self, parts: tuple[Tensor, Tensor]) -> None:
        real, imag = parts
        if not isinstance(real, Tensor) or not isinstance(imag, Tensor):
            raise TypeError("the parts of a complex tensor must be ttnn.Tensors")
        if real.shape != imag.shape:
            raise RuntimeError(
                f"shapes of real and imag should be identical, not {real.shape} and {imag.shape}"
            )
        self._parts = real, imag

    @property
    def real(self) -> Tensor:
        return self._parts[0]

    @property
    def imag(self) -> Tensor:
        return self._parts[1]

    def __getitem__(self, index: int) -> Tensor:
        return self._parts[index]

    def deallocate(self) -> None:
        for part in self._parts:
            part.deallocate()

    @property
    def _spelling(self) -> tuple[dict[str, Tensor]]:
        return ({"real": self.real, "imag": self.imag},)


def complex_tensor(real: Tensor, imag: Tensor) -> ComplexTensor:
    """Pairs two tensors without copying them."""
    return ComplexTensor((real, imag))
