// What every kernel's WGSL calls, other than what shader.cpp writes for the dispatch.
struct Addressing {
  starts : array<vec4u, 2>,  // Each binding starts this many words into the one that holds it.
  zero : u32,
}
@binding(9) @group(0) var<uniform> addressing : Addressing;

fn opaque(bits : u32) -> u32 { return bits ^ addressing.zero; }

// WGSL lets a compiler reorder and fuse float arithmetic, and GEMV and GEMM would then round
// differently. It can do neither across an integer operation whose operand it does not know.
fn pin(x : f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ addressing.zero); }
fn pin2(x : vec2f) -> vec2f { return bitcast<vec2f>(bitcast<vec2u>(x) ^ vec2u(addressing.zero)); }
fn pin4(x : vec4f) -> vec4f { return bitcast<vec4f>(bitcast<vec4u>(x) ^ vec4u(addressing.zero)); }

fn signed_bytes(word : u32) -> vec4i {
  return bitcast<vec4i>(vec4u(word) << vec4u(24, 16, 8, 0)) >> vec4u(24);
}

var<private> own_thread : u32;
fn thread_id() -> u32 { return own_thread; }

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) group : vec3u, @builtin(local_invocation_index) index : u32) {
  own_thread = index;
  entry(group);
}
