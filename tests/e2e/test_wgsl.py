"""The passes of scripts/wgsl.py. SwiftShader reorders no float, so only this shows the pins."""

import pytest

import wgsl

DECLARATIONS = """struct Unit_0
{
scales_0 : vec2f,
count_0 : i32,
};
var<workgroup> slab_0 : array<f32, 8i>;
var w_0 : Unit_0;
fn half_0( a_0 : f32,  n_0 : i32,  v_0 : vec4f,  s_0 : ptr<function, array<f32, 2i>>) -> f32
"""


@pytest.mark.parametrize(
    ("plain", "pinned"),
    [
        ("a_0 - a_0 * 2.0f + a_0", "pin(pin(a_0 - pin(a_0 * 2.0f)) + a_0)"),
        ("n_0 * w_0.count_0 + 1i", "n_0 * w_0.count_0 + 1i"),
        ("f32(n_0 + 1i) * w_0.scales_0[n_0 - 1i]", "pin(f32(n_0 + 1i) * w_0.scales_0[n_0 - 1i])"),
        ("a_0 * v_0", "pin4(a_0 * v_0)"),
        ("v_0.xz / w_0.scales_0", "pin2(v_0.xz / w_0.scales_0)"),
        ("fma(slab_0[1i], a_0, sqrt(a_0))", "pin(fma(slab_0[1i], a_0, pin(sqrt(a_0))))"),
        ("(*s_0)[0i] + - a_0", "pin((*s_0)[0i] + - a_0)"),
        ("max(a_0, 1.0e-30f) * half_0(a_0)", "pin(max(a_0, 1.0e-30f) * half_0(a_0))"),
        ("read_1_float(1u) + bitcast<f32>(1u)", "pin(read_1_float(1u) + bitcast<f32>(1u))"),
        ("bitcast<u32>(a_0 + a_0) + 1u", "bitcast<u32>(pin(a_0 + a_0)) + 1u"),
        ("(a_0 + a_0) < a_0 / a_0", "pin(a_0 + a_0) < pin(a_0 / a_0)"),
    ],
)
def test_every_float_operation_and_no_other_is_pinned(plain, pinned):
    found = wgsl.FloatPinner(DECLARATIONS).pin_line(f"a_0 = {plain};")
    assert found.replace(" ", "") == f"a_0 = {pinned};".replace(" ", "")


@pytest.mark.parametrize("value", ["read_1_float(1u)", "half_0(a_0)", "a_0"])
def test_a_branch_becomes_a_select_unless_it_loads_or_calls(value):
    branch = f"if(n_0 < 1i)\n{{\nx_0 = {value};\n}}\nelse\n{{\nx_0 = 0.0f;\n}}"
    expected = "x_0 = select(0.0f, a_0, (n_0 < 1i));" if value == "a_0" else branch
    assert wgsl.with_selects(f"var x_0 : f32;\n{branch}") == f"var x_0 : f32;\n{expected}"
