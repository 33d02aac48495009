// What surrounds every translated shader. scripts/translator/language.py and template.py explain the markers.
alias vec2b = vec2<bool>;
alias vec3b = vec3<bool>;
alias vec4b = vec4<bool>;
alias atomic_word = atomic<u32>;

struct Arguments { words: array<vec4u, 8>, zero: u32, other_zero: u32 }
@group(0) @binding(0) var<uniform> arguments: Arguments;
fn argument(at: u32) -> u32 { return arguments.words[at >> 4u][(at >> 2u) & 3u]; }

// A write to one lane of a vector may rewrite the others, so most devices get an array where they write.
alias Piece = $[`style.lanes_apart`:vec4u$]$[`!style.lanes_apart`:array<u32, 4>$];
<each
$[`sb_cs_is_slot(bindings, @@)`:
@group(0) @binding(@@ + 1) var<storage, read$[`sb_cs_is_writable(bindings, @@)`:_write$]> memory@@:
    array<$[`sb_cs_is_writable(bindings, @@)`:Piece$]$[`!sb_cs_is_writable(bindings, @@)`:vec4u$]>;
$]
fn load_word_@@(at: u32) -> u32 { return memory${`bindings->slots[@@]`}[at >> 4u][(at >> 2u) & 3u]; }
fn load_piece_@@(at: u32) -> vec4u {
    let piece = memory${`bindings->slots[@@]`}[at >> 4u];
    return vec4u(piece[0], piece[1], piece[2], piece[3]);
}
$[`sb_cs_is_writable(bindings, @@)`:
fn store_word_@@(at: u32, word: u32) { memory${`bindings->slots[@@]`}[at >> 4u][(at >> 2u) & 3u] = word; }
fn store_piece_@@(at: u32, v: vec4u) { memory${`bindings->slots[@@]`}[at >> 4u] = Piece(v.x, v.y, v.z, v.w); }
$]
each>

fn advance(address: vec2u, bytes: u32) -> vec2u { return vec2u(address.x + bytes, address.y); }
fn add_longs(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn multiply_longs(a: vec2u, b: vec2u) -> vec2u {
    let low = vec2u(a.x, b.x) & vec2u(0xffffu);
    let high = vec2u(a.x, b.x) >> vec2u(16u);
    let first = high.x * low.y + ((low.x * low.y) >> 16u);
    let second = low.x * high.y + (first & 0xffffu);
    return vec2u(a.x * b.x, high.x * high.y + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);
}
fn shift_long(a: vec2u, bits: u32) -> vec2u {
    let within = vec2u((a.x >> bits) | ((a.y << 1u) << (31u - bits)), a.y >> bits);
    return select(within, vec2u(within.y, 0u), bits >= 32u);
}

// WGSL lets a compiler fuse and reorder floats, but none can see through an OR with a zero that it does not know.
// Two XORs would cancel.
fn float_of(bits: u32) -> f32 { return bitcast<f32>(bits | arguments.zero); }
fn fence(x: f32) -> f32 { return float_of(bitcast<u32>(x)); }
fn fence2(x: vec2f) -> vec2f { return bitcast<vec2f>(bitcast<vec2u>(x) | vec2u(arguments.zero)); }
fn fence3(x: vec3f) -> vec3f { return bitcast<vec3f>(bitcast<vec3u>(x) | vec3u(arguments.zero)); }
fn fence4(x: vec4f) -> vec4f { return bitcast<vec4f>(bitcast<vec4u>(x) | vec4u(arguments.zero)); }

$[`!style.software_fma`:
fn fused(a: f32, b: f32, c: f32) -> f32 { return fence(fma(a, b, c)); }
$]
$[`style.software_fma`:
// Gives the rounded sum and its error.
fn two_sum(a: f32, b: f32) -> vec2f {
    let sum = fence(a + b);
    let taken = fence(sum - a);
    return vec2f(sum, fence(fence(a - fence(sum - taken)) + fence(b - taken)));
}
fn exponent_of(x: f32) -> i32 { return i32((bitcast<u32>(x) >> 23u) & 255u); }
fn with_exponent(x: f32, exponent: i32) -> f32 {
    return float_of((bitcast<u32>(x) & 0x807fffffu) | (u32(exponent) << 23u));
}
// This is Boldo and Melquiond's emulation by rounding to odd. It works on factors between 1 and 2, so that nothing
// overflows or underflows, and takes a subnormal result for zero.
fn fused(a: f32, b: f32, c: f32) -> f32 {
    let scale = exponent_of(a) + exponent_of(b) - 254;
    let lead = exponent_of(c) - scale;
    let product = fence(with_exponent(a, 127) * with_exponent(b, 127));
    // The product's error lies in the low word of the integers' product.
    let whole = (vec2u(bitcast<u32>(a), bitcast<u32>(b)) & vec2u(0x7fffffu)) | vec2u(0x800000u);
    let lost = i32(whole.x * whole.y - (u32(abs(product) * 0x1p23f) << 23u));
    let error = fence(f32(select(lost, -lost, product < 0.0)) * 0x1p-46f);
    // Far below the product, an addend counts only by its sign.
    let high = two_sum(with_exponent(c, clamp(lead, 60, 160)), product);
    let low = two_sum(high.y, error);
    let bits = bitcast<u32>(low.x);
    let odd = select(bits, (bits - ((bits ^ bitcast<u32>(low.y)) >> 31u)) | 1u, low.y != 0.0);
    let sum = fence(high.x + float_of(odd));
    let exponent = select(exponent_of(sum) + scale, 0, sum == 0.0);
    let edge = (bitcast<u32>(sum) & 0x80000000u) | select(0u, 0x7f800000u, exponent > 0);
    let rounded = select(bitcast<u32>(with_exponent(sum, exponent)), edge, u32(exponent - 1) >= 254u);
    let ordinary = u32(exponent_of(a) - 1) < 254u && u32(exponent_of(b) - 1) < 254u && exponent_of(c) != 0;
    let result = select(rounded, bitcast<u32>(c), lead > 160 || exponent_of(c) == 255);
    return float_of(select(bitcast<u32>(fence(a * b) + c), result, ordinary));
}
$]
fn fused2(a: vec2f, b: vec2f, c: vec2f) -> vec2f { return vec2f(fused(a.x, b.x, c.x), fused(a.y, b.y, c.y)); }
fn fused3(a: vec3f, b: vec3f, c: vec3f) -> vec3f { return vec3f(fused2(a.xy, b.xy, c.xy), fused(a.z, b.z, c.z)); }
fn fused4(a: vec4f, b: vec4f, c: vec4f) -> vec4f { return vec4f(fused2(a.xy, b.xy, c.xy), fused2(a.zw, b.zw, c.zw)); }

var<private> own_thread: u32;
var<private> own_place: vec3u;
var<private> own_group: vec3u;
var<private> group_count: vec3u;

// All threads pass the same condition. This proves it to a compiler that insists.
$[`style.proves_uniformity`:
var<workgroup> agreement: u32;
fn agreed(condition: bool) -> bool {
    if (own_thread == 0u) { agreement = u32(condition); }
    return workgroupUniformLoad(&agreement) != 0u;
}
$]
$[`!style.proves_uniformity`:
fn agreed(condition: bool) -> bool { return condition; }
$]

<<shader>>

@compute @workgroup_size(<<threads>>)
fn main(@builtin(local_invocation_index) index: u32, @builtin(global_invocation_id) place: vec3u,
        @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u) {
    own_thread = index;
    own_place = place;
    own_group = group;
    group_count = groups;
    <<entry>>();
}
