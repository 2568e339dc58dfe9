// A fused multiply-add for CPUs that have none.
#pragma once
#include <bit>

namespace plait {

// The product is exact in `Wide`. The sum is rounded to odd there, so that narrowing it gives what
// a single rounding would (Boldo and Melquiond, 2008). `Bits` is an integer of the size of `Wide`.
template <class Wide, class Bits, class Narrow>
Narrow fuse_in_software(Narrow a, Narrow b, Narrow c) {
  const Wide product = Wide{a} * b;
  const Wide sum = product + c;
  const Wide part = sum - product;
  const Wide lost = (product - (sum - part)) + (c - part);  // It is NaN unless the sum is finite.
  auto bits = std::bit_cast<Bits>(sum);
  if ((lost > 0 || lost < 0) && bits % 2 == 0) bits = (lost > 0) == (sum > 0) ? bits + 1 : bits - 1;
  return static_cast<Narrow>(std::bit_cast<Wide>(bits));
}

}  // namespace plait
