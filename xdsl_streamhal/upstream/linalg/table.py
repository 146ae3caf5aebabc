"""Every named linalg op as data: its loops, how they index each operand, and its scalar body."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from xdsl.dialects.builtin import f64, i32
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from xdsl_streamhal.upstream.linalg.scalars import ScalarBody


@dataclass(frozen=True)
class NamedOp:
    """A loop that does not index the output is a reduction."""

    input_count: int
    compute: Callable[..., SSAValue]
    """From a `ScalarBody` and its arguments to the value that is yielded."""
    loops: str = ""
    """A letter per loop, outermost first. Without any, each shaped operand is indexed like the output."""
    indices: str = ""
    """The indices of each operand, after a comma each. `h+y` is a window: `h * stride + y * dilation`."""
    properties: tuple[str, ...] = ()
    is_unsigned: bool = False

    @property
    def window_count(self) -> int:
        return self.indices.count("+")


@cache
def default_maps(op: NamedOp, strides: Sequence[int] = (), dilations: Sequence[int] = ()) -> tuple[AffineMap, ...]:
    ones = [1] * op.window_count
    windows = zip(strides or ones, dilations or ones, strict=True)

    def expression(index: str) -> AffineExpr:
        loops = [AffineDimExpr(op.loops.index(letter)) for letter in index.split("+")]
        if len(loops) == 1:
            return loops[0]
        stride, dilation = next(windows)
        return loops[0] * stride + loops[1] * dilation

    return tuple(AffineMap(len(op.loops), 0, tuple(map(expression, each.split()))) for each in op.indices.split(","))


def _convert(body: ScalarBody, value: SSAValue, out: SSAValue) -> SSAValue:
    return body.cast(value, out.type)


def _multiply_add(body: ScalarBody, lhs: SSAValue, rhs: SSAValue, out: SSAValue) -> SSAValue:
    return body.apply("add", out, body.apply("mul", body.cast(lhs, out.type), body.cast(rhs, out.type)))


def _multiply_add_less_zero_points(body: ScalarBody, *arguments: SSAValue) -> SSAValue:
    lhs, rhs, lhs_zero, rhs_zero, out = arguments
    factors = [
        body.apply("sub", body.cast(value, out.type), body.cast(zero, out.type))
        for value, zero in ((lhs, lhs_zero), (rhs, rhs_zero))
    ]
    return body.apply("add", out, body.apply("mul", *factors))


def _random_in_range(body: ScalarBody, low: SSAValue, high: SSAValue, seed: SSAValue, out: SSAValue) -> SSAValue:
    """Two steps of a linear congruential generator, one per index, scaled from 32 bits to the range."""
    half_range = body.cast(body.constant(2**31 - 1), f64)
    column, row = (body.cast(body.index(loop), i32) for loop in (1, 0))
    state = seed
    for index in (row, column):
        state = body.apply("mul", body.apply("add", index, state), body.cast(body.constant(1103515245), i32))
        state = body.apply("add", state, body.cast(body.constant(12345), i32))
    drawn = body.apply("add", half_range, body.cast(state, f64))
    scale = body.apply("mul", body.apply("sub", high, low), body.constant(2.3283064e-10))
    return body.cast(body.apply("add", body.apply("mul", drawn, scale), low), out.type)


def elementwise(function: str, input_count: int) -> NamedOp:
    return NamedOp(input_count, lambda body, *arguments: body.apply(function, *arguments[:-1]))


def _contraction(loops: str, indices: str, *properties: str) -> NamedOp:
    return NamedOp(2, _multiply_add, loops, indices, properties)


def _convolution(loops: str, indices: str) -> NamedOp:
    return _contraction(loops, indices, "strides", "dilations")


def _quantized(op: NamedOp) -> NamedOp:
    inputs, _, output = op.indices.rpartition(",")
    return replace(op, input_count=4, compute=_multiply_add_less_zero_points, indices=f"{inputs},,,{output}")


def _pooling(layout: str, reduction: str) -> NamedOp:
    function = {"sum": "add", "max": "max_signed", "min": "min_signed"}.get(reduction, reduction)
    window = {"d": "z", "h": "y", "w": "x"}
    kernel = [window[letter] for letter in layout if letter in window]
    image = [f"{letter}+{window[letter]}" if letter in window else letter for letter in layout]

    def accumulate(body: ScalarBody, value: SSAValue, _kernel: SSAValue, out: SSAValue) -> SSAValue:
        return body.apply(function, out, body.cast(value, out.type))

    indices = ",".join(" ".join(each) for each in (image, kernel, layout))
    return NamedOp(2, accumulate, layout + "".join(kernel), indices, ("strides", "dilations"), "unsigned" in reduction)


_MAPPED = ("indexing_maps", "cast")

NAMED_OPS: dict[str, NamedOp] = {
    "fill": NamedOp(1, _convert),
    "copy": NamedOp(1, _convert, properties=("cast",)),
    "fill_rng_2d": NamedOp(3, _random_in_range, "mn", ",,, m n"),
    "contract": NamedOp(2, _multiply_add, properties=_MAPPED),
    "matmul": _contraction("mnk", "m k, k n, m n", *_MAPPED),
    "batch_matmul": _contraction("bmnk", "b m k, b k n, b m n", *_MAPPED),
    "batch_reduce_matmul": _contraction("bmnk", "b m k, b k n, m n", *_MAPPED),
    "quantized_matmul": _quantized(_contraction("mnk", "m k, k n, m n")),
    "quantized_batch_matmul": _quantized(_contraction("bmnk", "b m k, b k n, b m n")),
    "mmt4d": _contraction("MNKmnk", "M K m k, N K n k, M N m n"),
    "batch_mmt4d": _contraction("bMNKmnk", "b M K m k, b N K n k, b M N m n"),
    "matvec": _contraction("mk", "m k, k, m"),
    "vecmat": _contraction("nk", "k, k n, n"),
    "batch_matvec": _contraction("bmk", "b m k, b k, b m"),
    "batch_vecmat": _contraction("bnk", "b k, b k n, b n"),
    "dot": _contraction("k", "k, k,"),
    "conv_1d": _contraction("wx", "w+x, x, w"),
    "conv_2d": _contraction("hwyx", "h+y w+x, y x, h w"),
    "conv_3d": _contraction("dhwzyx", "d+z h+y w+x, z y x, d h w"),
    "conv_1d_nwc_wcf": _convolution("nwfxc", "n w+x c, x c f, n w f"),
    "conv_1d_ncw_fcw": _convolution("nfwcx", "n c w+x, f c x, n f w"),
    "conv_2d_nhwc_hwcf": _convolution("nhwfyxc", "n h+y w+x c, y x c f, n h w f"),
    "conv_2d_nhwc_fhwc": _convolution("nhwfyxc", "n h+y w+x c, f y x c, n h w f"),
    "conv_2d_nchw_fchw": _convolution("nfhwcyx", "n c h+y w+x, f c y x, n f h w"),
    "conv_2d_ngchw_fgchw": _convolution("ngfhwcyx", "n g c h+y w+x, f g c y x, n g f h w"),
    "conv_2d_ngchw_gfchw": _convolution("ngfhwcyx", "n g c h+y w+x, g f c y x, n g f h w"),
    "conv_2d_nhwgc_gfhwc": _convolution("nhwgfyxc", "n h+y w+x g c, g f y x c, n h w g f"),
    "conv_3d_ndhwc_dhwcf": _convolution("ndhwfzyxc", "n d+z h+y w+x c, z y x c f, n d h w f"),
    "conv_3d_ncdhw_fcdhw": _convolution("nfdhwczyx", "n c d+z h+y w+x, f c z y x, n f d h w"),
    "depthwise_conv_1d_nwc_wc": _convolution("nwcx", "n w+x c, x c, n w c"),
    "depthwise_conv_1d_ncw_cw": _convolution("nwcx", "n c w+x, c x, n c w"),
    "depthwise_conv_1d_nwc_wcm": _convolution("nwcmx", "n w+x c, x c m, n w c m"),
    "depthwise_conv_2d_nhwc_hwc": _convolution("nhwcyx", "n h+y w+x c, y x c, n h w c"),
    "depthwise_conv_2d_nchw_chw": _convolution("nhwcyx", "n c h+y w+x, c y x, n c h w"),
    "depthwise_conv_2d_nhwc_hwcm": _convolution("nhwcmyx", "n h+y w+x c, y x c m, n h w c m"),
    "depthwise_conv_3d_ndhwc_dhwc": _convolution("ndhwzyxc", "n d+z h+y w+x c, z y x c, n d h w c"),
    "depthwise_conv_3d_ncdhw_cdhw": _convolution("ndhwzyxc", "n c d+z h+y w+x, c z y x, n c d h w"),
    "depthwise_conv_3d_ndhwc_dhwcm": _convolution("ndhwmzyxc", "n d+z h+y w+x c, z y x c m, n d h w c m"),
}

NAMED_OPS |= {
    f"{name}_q": _quantized(NAMED_OPS[name])
    for name in (
        *("conv_2d_nhwc_hwcf", "conv_2d_nhwc_fhwc", "conv_2d_nchw_fchw", "conv_2d_ngchw_gfchw", "conv_2d_nhwgc_gfhwc"),
        *("conv_3d_ndhwc_dhwcf", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm"),
    )
}

NAMED_OPS |= {
    f"pooling_{layout}_{reduction}": _pooling(layout, reduction)
    for layout, reductions in {
        "nwc": ("sum", "max", "min", "max_unsigned", "min_unsigned"),
        "nhwc": ("sum", "max", "min", "max_unsigned", "min_unsigned"),
        "ndhwc": ("sum", "max", "min"),
        "ncw": ("sum", "max"),
        "nchw": ("sum", "max"),
    }.items()
    for reduction in reductions
}
