"""An array of pixels that knows its resolution."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


class PageArray(np.ndarray):
    """Its crops and copies keep `dpi`. What else is made of it may be at another scale."""

    dpi: float | None = None

    @classmethod
    def of(cls, pixels: NDArray[Any], dpi: float | None) -> Self:
        page = pixels.view(cls)
        page.dpi = dpi
        return page

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if not isinstance(part, PageArray):
            return part
        is_crop = part.ndim > 1 and part.strides[:2] == self.strides[:2]
        return self.of(part, self.dpi) if is_crop and np.may_share_memory(part, self) else part

    def copy(self, order: Any = "C") -> Self:
        return self.of(super().copy(order), self.dpi)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self.of, (np.asarray(self), self.dpi)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Arithmetic gives plain arrays and numbers."""
        return np.asarray(array)[()] if return_scalar else np.asarray(array)
