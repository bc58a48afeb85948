# Made from the registry by `make docs`.

from collections.abc import Sequence

from numpy.typing import DTypeLike

from ferry._graph import Operand, Value

_Size = int | str
_Sizes = Sequence[_Size] | int

def abs(x: Operand, *, name: str | None = None) -> Value:
    """The absolute value. No gradient passes at 0."""

def adaptive_avg_pool(
    x: Operand,
    output_size: _Sizes,
    layout: str = "",
    *,
    name: str | None = None,
) -> Value:
    """The mean of each of `output_size` windows, placed as PyTorch's."""

def adaptive_max_pool(
    x: Operand,
    output_size: _Sizes,
    layout: str = "",
    *,
    name: str | None = None,
) -> Value:
    """The largest in each of `output_size` windows, placed as PyTorch's."""

def add(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a + b."""

def add_n(*x: Operand | Sequence[Operand], name: str | None = None) -> Value:
    """The sum of any number of tensors."""

def arg_max(x: Operand, axis: _Size = 0, last: _Size = 0, *, name: str | None = None) -> Value:
    """The first or last position of the largest on an axis."""

def arg_min(x: Operand, axis: _Size = 0, last: _Size = 0, *, name: str | None = None) -> Value:
    """The first or last position of the smallest on an axis."""

def avg_pool(
    x: Operand,
    pool_size: _Sizes,
    strides: _Sizes = (),
    padding: _Sizes = (),
    dilation: _Sizes = (),
    ceil_mode: _Size = 0,
    count_include_pad: _Size = 0,
    layout: str = "",
    *,
    name: str | None = None,
) -> Value:
    """The mean of each window, over 1 to 3 spatial axes. `count_include_pad` counts the padding,
    but never the overhang of `ceil_mode`."""

def avg_pool_grad(
    out_grad: Operand,
    x: Operand,
    pool_size: _Sizes,
    strides: _Sizes = (),
    padding: _Sizes = (),
    dilation: _Sizes = (),
    ceil_mode: _Size = 0,
    count_include_pad: _Size = 0,
    layout: str = "",
    *,
    name: str | None = None,
) -> Value:
    """The gradient of avg_pool's x."""

def batch_flatten(x: Operand, *, name: str | None = None) -> Value:
    """x as [N, rest]."""

def batch_matmul(
    x: Operand,
    y: Operand,
    out_dtype: DTypeLike = "",
    *,
    name: str | None = None,
) -> Value:
    """x [B, M, K] times the transpose of y [B, N, K]. A batch of 1 broadcasts. Types are as for
    dense."""

def batch_to_space_nd(
    x: Operand,
    block_shape: _Sizes,
    crops: _Sizes = (),
    *,
    name: str | None = None,
) -> Value:
    """Undoes space_to_batch_nd, and crops."""

def bias_add(x: Operand, bias: Operand, axis: _Size = 1, *, name: str | None = None) -> Value:
    """Adds a vector along one axis."""

def binarize_pack(x: Operand, axis: _Size = -1, *, name: str | None = None) -> Value:
    """x >= 0 as bits along an axis, 32 to a uint32, with the first element in the highest bit."""

def binary_dense(x: Operand, w: Operand, *, name: str | None = None) -> Value:
    """K - 2 * popcount(x xor w) as float32, for x [M, K/32] and w [N, K/32] from binarize_pack: the
    dense product of their signs."""

def bitpack(
    x: Operand,
    bits: _Size,
    pack_axis: _Size,
    bit_axis: _Size,
    pack_type: DTypeLike = "uint32",
    *,
    name: str | None = None,
) -> Value:
    """Splits the low `bits` of x into planes, the lowest first, on a new axis `bit_axis` of the
    result. It packs `pack_axis` of x into words, with the first element in the highest bit."""

def bitserial_conv2d(
    x: Operand,
    w: Operand,
    data_bits: _Size,
    weight_bits: _Size,
    unipolar: _Size = 0,
    strides: _Sizes = (),
    padding: _Sizes = (),
    layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    out_dtype: DTypeLike = "int32",
    dilation: _Sizes = (),
    *,
    name: str | None = None,
) -> Value:
    """conv2d, with the arithmetic of bitserial_dense."""

def bitserial_dense(
    x: Operand,
    w: Operand,
    data_bits: _Size,
    weight_bits: _Size,
    unipolar: _Size = 0,
    out_dtype: DTypeLike = "int32",
    *,
    name: str | None = None,
) -> Value:
    """dense of the low `data_bits` of x [M, K] and the low `weight_bits` of w [N, K], by popcounts.
    With `unipolar`, each bit of a weight counts -1 or +1, not 0 or 1."""

def broadcast_to(x: Operand, shape: _Sizes, *, name: str | None = None) -> Value:
    """Repeats x along new axes and axes of size 1."""

def cast(x: Operand, dtype: DTypeLike, *, name: str | None = None) -> Value:
    """Converts to another element type."""

def ceil(x: Operand, *, name: str | None = None) -> Value:
    """Rounds up."""

def clip(x: Operand, min: float = ..., max: float = ..., *, name: str | None = None) -> Value:
    """x, held between min and max. The gradient passes at the bounds."""

def concat(*x: Operand | Sequence[Operand], axis: _Size, name: str | None = None) -> Value:
    """Joins tensors along one axis."""

def conv(
    x: Operand,
    w: Operand,
    strides: _Sizes = (),
    padding: _Sizes = (),
    dilation: _Sizes = (),
    groups: _Size = 1,
    *,
    name: str | None = None,
) -> Value:
    """Convolves [N, C, spatial...] with [O, C/groups, taps...]."""

def conv2d(
    x: Operand,
    w: Operand,
    strides: _Sizes = (),
    padding: _Sizes = (),
    dilation: _Sizes = (),
    groups: _Size = 1,
    layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    out_layout: str = "",
    out_dtype: DTypeLike = "",
    *,
    name: str | None = None,
) -> Value:
    """Convolves x with w [O, I/groups, H, W]: plain, grouped, depthwise or dilated. Types are as
    for dense."""

def conv2d_transpose(
    x: Operand,
    w: Operand,
    strides: _Sizes = (),
    padding: _Sizes = (),
    output_padding: _Sizes = (),
    dilation: _Sizes = (),
    groups: _Size = 1,
    layout: str = "NCHW",
    out_dtype: DTypeLike = "",
    kernel_layout: str = "IOHW",
    out_layout: str = "",
    *,
    name: str | None = None,
) -> Value:
    """The transposed convolution of x by w [I, O/groups, H, W], as PyTorch's."""

def conv2d_winograd(
    x: Operand,
    transformed: Operand,
    tile_size: _Size,
    padding: _Sizes = (),
    layout: str = "NCHW",
    *,
    name: str | None = None,
) -> Value:
    """conv2d with 3x3 taps and a stride of 1, in output tiles of 2, 4 or 6."""

def copy(x: Operand, *, name: str | None = None) -> Value:
    """x itself."""

def cos(x: Operand, *, name: str | None = None) -> Value:
    """The cosine."""

def cross_entropy(probs: Operand, target: Operand, *, name: str | None = None) -> Value:
    """-sum(target * log(probs)) / batch."""

def cross_entropy_with_logits(
    log_probs: Operand,
    target: Operand,
    *,
    name: str | None = None,
) -> Value:
    """-sum(target * log_probs) / batch."""

def deformable_conv2d(
    x: Operand,
    offset: Operand,
    w: Operand,
    strides: _Sizes = (),
    padding: _Sizes = (),
    dilation: _Sizes = (),
    groups: _Size = 1,
    deformable_groups: _Size = 1,
    *,
    name: str | None = None,
) -> Value:
    """conv2d in NCHW, with each tap moved by `offset` [N, deformable_groups * taps * 2, H, W] and
    sampled bilinearly, as torchvision's deform_conv2d with no mask."""

def dense(
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    *,
    out_dtype: DTypeLike = "",
    name: str | None = None,
) -> Value:
    """x [..., K] times the transpose of w [N, K], plus a bias [N]. Bytes, signed or not, are summed
    in int32, which is then the default of `out_dtype`."""

def dequantize(x: Operand, scale: Operand, zero: Operand, *, name: str | None = None) -> Value:
    """(x - zero) * scale as float32. Both broadcast to x. A product of two of these, from 8 bits,
    runs in integers."""

def dilate(x: Operand, strides: _Sizes, value: float = 0.0, *, name: str | None = None) -> Value:
    """Sets elements `strides` apart, one stride for each axis, with `value` between."""

def divide(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a / b. Integers truncate, and by 0 give 0."""

def equal(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a == b."""

def erf(x: Operand, *, name: str | None = None) -> Value:
    """The error function."""

def exp(x: Operand, *, name: str | None = None) -> Value:
    """e to the power x."""

def fifo_buffer(x: Operand, buffer: Operand, axis: _Size, *, name: str | None = None) -> Value:
    """The last entries of concat(buffer, x) along an axis, as many as the buffer has: a sliding
    window for streaming."""

def floor(x: Operand, *, name: str | None = None) -> Value:
    """Rounds down."""

def full(
    shape: _Sizes,
    dtype: DTypeLike = "float32",
    value: float = 0.0,
    *,
    name: str | None = None,
) -> Value:
    """A tensor of one value."""

def full_like(x: Operand, value: float, *, name: str | None = None) -> Value:
    """One value, in the type and shape of x."""

def gather(x: Operand, indices: Operand, axis: _Size = 0, *, name: str | None = None) -> Value:
    """Takes slices along one axis, which the axes of the indices replace. A negative index counts
    from the end."""

def gather_elements(
    x: Operand,
    indices: Operand,
    axis: _Size = 0,
    *,
    name: str | None = None,
) -> Value:
    """Takes, for each index, the element at that place on one axis."""

def gelu(x: Operand, tanh: _Size = 0, *, name: str | None = None) -> Value:
    """x times the normal distribution function, or its form with tanh."""

def global_avg_pool(x: Operand, layout: str = "", *, name: str | None = None) -> Value:
    """The mean over the spatial axes, which stay with size 1."""

def global_max_pool(x: Operand, layout: str = "", *, name: str | None = None) -> Value:
    """The largest over the spatial axes, which stay with size 1."""

def greater(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a > b."""

def greater_equal(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a >= b."""

def group_norm(
    x: Operand,
    gamma: Operand | None = None,
    beta: Operand | None = None,
    *,
    groups: _Size = 1,
    eps: float = 1e-05,
    layout: str = "",
    name: str | None = None,
) -> Value:
    """Normalises each group of channels of each sample, then scales and shifts each channel."""

def hard_sigmoid(
    x: Operand,
    alpha: float = 0.2,
    beta: float = 0.5,
    *,
    name: str | None = None,
) -> Value:
    """alpha*x + beta, held between 0 and 1."""

def instance_norm(
    x: Operand,
    gamma: Operand | None = None,
    beta: Operand | None = None,
    *,
    eps: float = 1e-05,
    layout: str = "",
    name: str | None = None,
) -> Value:
    """Normalises each channel of each sample, then scales and shifts it."""

def iota(count: _Size, *, name: str | None = None) -> Value:
    """The int64 vector 0, 1, 2... of a given length."""

def l2_normalize(
    x: Operand,
    axes: _Sizes = (-1,),
    eps: float = 1e-12,
    *,
    name: str | None = None,
) -> Value:
    """x / sqrt(max(sum(x^2), eps)) over some axes."""

def layer_norm(
    x: Operand,
    gamma: Operand | None = None,
    beta: Operand | None = None,
    *,
    axes: _Sizes = (-1,),
    eps: float = 1e-05,
    name: str | None = None,
) -> Value:
    """Gives x mean 0 and variance 1 over some axes, then scales and shifts. gamma and beta have
    just those axes, or else broadcast to x."""

def layout_transform(
    x: Operand,
    src_layout: str,
    dst_layout: str,
    *,
    name: str | None = None,
) -> Value:
    """x, which is in one layout, in another with the same capitals."""

def leaky_relu(x: Operand, alpha: float = 0.01, *, name: str | None = None) -> Value:
    """alpha*x below 0, and x elsewhere."""

def left_shift(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a << b. A shift past the width gives 0."""

def less(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a < b."""

def less_equal(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a <= b."""

def log(x: Operand, *, name: str | None = None) -> Value:
    """The natural logarithm."""

def log_softmax(x: Operand, axis: _Size = -1, *, name: str | None = None) -> Value:
    """The logarithm of softmax."""

def logical_and(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """Both."""

def logical_not(x: Operand, *, name: str | None = None) -> Value:
    """The opposite."""

def logical_or(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """Either."""

def lrn(
    x: Operand,
    size: _Size,
    axis: _Size = 1,
    alpha: float = 0.0001,
    beta: float = 0.75,
    bias: float = 1.0,
    *,
    name: str | None = None,
) -> Value:
    """x / (bias + alpha/size * sum(x^2))^beta, over ONNX's window of `size` along an axis."""

def matmul(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """The product of [..., M, K] by [..., K, N]; the batch axes broadcast."""

def max_mask(x: Operand, axes: _Sizes, *, name: str | None = None) -> Value:
    """1 where x is the largest over some axes, and 0 elsewhere."""

def max_pool(
    x: Operand,
    pool_size: _Sizes,
    strides: _Sizes = (),
    padding: _Sizes = (),
    dilation: _Sizes = (),
    ceil_mode: _Size = 0,
    count_include_pad: _Size = 0,
    layout: str = "",
    *,
    name: str | None = None,
) -> Value:
    """The largest in each window, over 1 to 3 spatial axes. Sizes are as PyTorch's."""

def max_pool_grad(
    out_grad: Operand,
    x: Operand,
    pool_size: _Sizes,
    strides: _Sizes = (),
    padding: _Sizes = (),
    dilation: _Sizes = (),
    ceil_mode: _Size = 0,
    count_include_pad: _Size = 0,
    layout: str = "",
    *,
    name: str | None = None,
) -> Value:
    """The gradient of max_pool's x. A tie goes to the first largest."""

def maximum(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """The larger."""

def min_mask(x: Operand, axes: _Sizes, *, name: str | None = None) -> Value:
    """1 where x is the smallest over some axes, and 0 elsewhere."""

def minimum(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """The smaller."""

def mirror_pad(
    x: Operand,
    pads: _Sizes,
    mode: str = "symmetric",
    *,
    name: str | None = None,
) -> Value:
    """Pads with a mirror image. The mode `symmetric` repeats the border element, and `reflect` does
    not."""

def mod(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """The exact remainder of a / b, with the sign of a. Integers by 0 give 0."""

def multiply(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a * b."""

def negative(x: Operand, *, name: str | None = None) -> Value:
    """-x."""

def nll_loss(
    log_probs: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    reduction: str = "mean",
    ignore_index: _Size = -100,
    name: str | None = None,
) -> Value:
    """The negative log likelihood of classes `target` [N, ...] under [N, C, ...], as PyTorch's. The
    reduction is `mean`, `sum` or `none`."""

def ones(shape: _Sizes, dtype: DTypeLike = "float32", *, name: str | None = None) -> Value:
    """A tensor of ones."""

def ones_like(x: Operand, *, name: str | None = None) -> Value:
    """Ones, in the type and shape of x."""

def pad(
    x: Operand,
    value: Operand | None = None,
    *,
    pads: _Sizes,
    mode: str = "constant",
    name: str | None = None,
) -> Value:
    """Adds elements around x: `value` or zeros, or by the mode `edge`, `reflect`, `symmetric` or
    `wrap`. The value is cast to x's type. A negative width crops, before any padding."""

def power(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a to the power b."""

def prelu(x: Operand, slope: Operand, axis: _Size = 1, *, name: str | None = None) -> Value:
    """slope*x below 0, and x elsewhere, with a slope for each position on an axis."""

def quantize(x: Operand, scale: Operand, zero: Operand, *, name: str | None = None) -> Value:
    """round(x / scale) + zero for float32, with halves to even, saturated to the type of `zero`.
    Both broadcast to x."""

def reduce_max(x: Operand, axes: _Sizes, *, name: str | None = None) -> Value:
    """The largest over some axes."""

def reduce_mean(x: Operand, axes: _Sizes, *, name: str | None = None) -> Value:
    """The mean over some axes."""

def reduce_min(x: Operand, axes: _Sizes, *, name: str | None = None) -> Value:
    """The smallest over some axes."""

def reduce_prod(x: Operand, axes: _Sizes, *, name: str | None = None) -> Value:
    """The product over some axes."""

def reduce_sum(x: Operand, axes: _Sizes, *, name: str | None = None) -> Value:
    """The sum over some axes."""

def relu(x: Operand, *, name: str | None = None) -> Value:
    """max(x, 0). No gradient passes at 0."""

def reshape(x: Operand, shape: _Sizes, *, name: str | None = None) -> Value:
    """The same elements in the same order, in another shape. One size may be -1, for the rest."""

def right_shift(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a >> b, which keeps the sign of a signed type."""

def rms_norm(
    x: Operand,
    gamma: Operand | None = None,
    *,
    axes: _Sizes = (-1,),
    eps: float = 1e-05,
    name: str | None = None,
) -> Value:
    """x / sqrt(mean(x^2) + eps) over some axes, times gamma, as layer_norm takes it."""

def round(x: Operand, *, name: str | None = None) -> Value:
    """Rounds to nearest, and halves to even."""

def scale_shift(
    x: Operand,
    scale: Operand,
    shift: Operand,
    layout: str = "",
    *,
    name: str | None = None,
) -> Value:
    """x*scale + shift, with a value of each for each channel."""

def sigmoid(x: Operand, *, name: str | None = None) -> Value:
    """1 / (1 + exp(-x))."""

def sin(x: Operand, *, name: str | None = None) -> Value:
    """The sine."""

def sizes(values: _Sizes, *, name: str | None = None) -> Value:
    """An int64 vector that holds size expressions."""

def slice(
    x: Operand,
    shape: _Sizes,
    begin: _Sizes = (),
    step: _Sizes = (),
    *,
    name: str | None = None,
) -> Value:
    """Along each axis, `shape` elements from `begin`, `step` apart."""

def softmax(x: Operand, axis: _Size = -1, *, name: str | None = None) -> Value:
    """exp(x), scaled to sum to 1 along an axis."""

def space_to_batch_nd(
    x: Operand,
    block_shape: _Sizes,
    padding: _Sizes = (),
    value: float = 0.0,
    *,
    name: str | None = None,
) -> Value:
    """Pads the axes after the batch, and moves blocks of them into the batch, as TensorFlow
    does."""

def sparse_dense(
    x: Operand,
    data: Operand,
    indices: Operand,
    indptr: Operand,
    *,
    name: str | None = None,
) -> Value:
    """x [M, K] times the transpose of a matrix [N, K] in SciPy's CSR form, or its BSR form if
    `data` has 3 axes."""

def sparse_transpose(
    data: Operand,
    indices: Operand,
    indptr: Operand,
    *,
    name: str | None = None,
) -> tuple[Value, Value, Value]:
    """The data, indices and indptr of the transpose of a square CSR matrix, with indices sorted."""

def sqrt(x: Operand, *, name: str | None = None) -> Value:
    """The square root."""

def stop_gradient(x: Operand, *, name: str | None = None) -> Value:
    """x itself, through which no gradient passes."""

def subtract(a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """a - b."""

def tanh(x: Operand, *, name: str | None = None) -> Value:
    """The hyperbolic tangent."""

def transpose(x: Operand, order: _Sizes, *, name: str | None = None) -> Value:
    """Reorders the axes: axis j of the result is axis order[j] of x."""

def trunc(x: Operand, *, name: str | None = None) -> Value:
    """Rounds towards 0."""

def upsampling(
    x: Operand,
    scale_h: float,
    scale_w: float,
    method: str = "nearest",
    align_corners: _Size = 0,
    layout: str = "NCHW",
    *,
    name: str | None = None,
) -> Value:
    """Scales the height and the width by the method `nearest`, `bilinear` or `bicubic`, as
    PyTorch's interpolate does given scale_factor."""

def where(condition: Operand, a: Operand, b: Operand, *, name: str | None = None) -> Value:
    """Takes a where the condition holds, and b elsewhere."""

def winograd_weight_transform(w: Operand, tile_size: _Size, *, name: str | None = None) -> Value:
    """w [O, I, 3, 3] as conv2d_winograd takes it: [tile_size + 2, tile_size + 2, O, I]."""

def zeros(shape: _Sizes, dtype: DTypeLike = "float32", *, name: str | None = None) -> Value:
    """A tensor of zeros."""

def zeros_like(x: Operand, *, name: str | None = None) -> Value:
    """Zeros, in the type and shape of x."""
