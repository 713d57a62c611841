# mypy: ignore-errors
# ruff: noqa: ANN001, ANN201, ANN202
"""The end of a gated residual block, forward and backward, as Triton programs. Their twin is `mix` in layers.py.

A program takes TILE rows of one member and computes in float32, whatever the arrays hold. The backward one works the
forward pass out again, which is cheaper than storing it. It leaves its own rows' share of each parameter's gradient
for the caller to add up, so there are no atomics and the bits repeat.
"""

import triton
import triton.language as tl


@triton.jit
def _places(ROWS: tl.constexpr, WIDTH: tl.constexpr, TILE: tl.constexpr, PADDED: tl.constexpr):
    member = tl.program_id(1).to(tl.int64)
    row, column = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None], tl.arange(0, PADDED)[None, :]
    return member, member * ROWS + row, column, (row < ROWS) & (column < WIDTH)


@triton.jit
def _load(pointer, real):
    return tl.load(pointer, real, other=0.0).to(tl.float32)


@triton.jit
def _normalised(skip, both, bias, member, row, column, real, WIDTH: tl.constexpr, EPSILON: tl.constexpr):
    both, bias = both + row * 2 * WIDTH + column, bias + member * 2 * WIDTH + column
    value = _load(both, real) + _load(bias, column < WIDTH)
    gate = tl.sigmoid(_load(both + WIDTH, real) + _load(bias + WIDTH, column < WIDTH))
    y = _load(skip + row * WIDTH + column, real) + value * gate
    y = tl.where(real, y - tl.sum(y, 1, keep_dims=True) / WIDTH, 0.0)
    scale = tl.rsqrt(tl.sum(y * y, 1, keep_dims=True) / WIDTH + EPSILON)
    return y * scale, scale, value, gate


@triton.jit
def forward(
    skip, both, bias, gain, shift, out,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, TILE: tl.constexpr, PADDED: tl.constexpr, EPSILON: tl.constexpr,
):  # fmt: skip
    member, row, column, real = _places(ROWS, WIDTH, TILE, PADDED)
    y, _, _, _ = _normalised(skip, both, bias, member, row, column, real, WIDTH, EPSILON)
    own = member * WIDTH + column
    y = y * _load(gain + own, column < WIDTH) + _load(shift + own, column < WIDTH)
    tl.store(out + row * WIDTH + column, y, real)


@triton.jit
def back(
    skip, both, bias, gain, d_out, d_skip, d_both, shares,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, TILE: tl.constexpr, PADDED: tl.constexpr, EPSILON: tl.constexpr,
):  # fmt: skip
    member, row, column, real = _places(ROWS, WIDTH, TILE, PADDED)
    y, scale, value, gate = _normalised(skip, both, bias, member, row, column, real, WIDTH, EPSILON)
    seed = _load(d_out + row * WIDTH + column, real)
    d_y = seed * _load(gain + member * WIDTH + column, column < WIDTH)
    d_y -= (tl.sum(d_y, 1, keep_dims=True) + y * tl.sum(d_y * y, 1, keep_dims=True)) / WIDTH
    d_y *= scale
    d_value = d_y * gate
    d_gate = d_value * value * (1 - gate)
    tl.store(d_skip + row * WIDTH + column, d_y, real)
    tl.store(d_both + row * 2 * WIDTH + column, d_value, real)
    tl.store(d_both + row * 2 * WIDTH + WIDTH + column, d_gate, real)

    shares += (member * tl.num_programs(0) + tl.program_id(0)) * 4 * WIDTH + column
    rules = (d_value, d_gate, seed * y, seed)
    for i in tl.static_range(4):
        tl.store(shares + i * WIDTH, tl.sum(rules[i], 0, keep_dims=True), column < WIDTH)
