#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

// The 16-bit floats, as storage. Conversions round to nearest, ties to even.
namespace einjit {

struct Float16 {
  uint16_t bits;

  static Float16 nearest(float value) {
    constexpr uint32_t kInfinity = 0x7f800000;
    constexpr uint32_t kOverflow = 0x47800000;        // 2^16
    constexpr uint32_t kSmallestNormal = 0x38800000;  // 2^-14
    constexpr uint32_t kBiasDifference = (127 - 15) << 23;
    const auto whole = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = whole & 0x7fffffff;
    // The last bit of a float near 0.5 is worth 2^-24, as that of a subnormal float16 is, so the
    // addition does the rounding.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
                               std::bit_cast<uint32_t>(0.5F);
    const uint32_t normal = (magnitude - kBiasDifference + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    const uint32_t finite = magnitude < kSmallestNormal ? subnormal : normal;
    const uint32_t special = magnitude > kInfinity ? 0x7e00 : 0x7c00;
    return {static_cast<uint16_t>(((whole >> 16) & 0x8000) |
                                  (magnitude < kOverflow ? finite : special))};
  }

  float value() const {
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t bias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    const uint32_t normal = (magnitude << 13) + (bias << 23);
    const auto subnormal =
        std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
    // A mask, because compilers do not vectorise a choice that could skip a float operation.
    const uint32_t is_subnormal = magnitude < 0x400 ? ~0U : 0U;
    return std::bit_cast<float>(((bits & 0x8000U) << 16) | (subnormal & is_subnormal) |
                                (normal & ~is_subnormal));
  }
};

struct BFloat16 {
  uint16_t bits;

  static BFloat16 nearest(float value) {
    const auto whole = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = whole + 0x7fff + ((whole >> 16) & 1);
    const bool is_nan = (whole & 0x7fffffff) > 0x7f800000;
    return {static_cast<uint16_t>((is_nan ? whole | 0x400000 : rounded) >> 16)};
  }

  float value() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

// Rounding this to a half type gives what rounding `value` directly would: the odd last bit of an
// inexact result keeps it from looking like a tie.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t overshoot = std::abs(nearest) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshoot) | 1);
}

}  // namespace einjit
