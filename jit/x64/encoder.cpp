#include "jit/x64/encoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.h"

namespace einjit::jit::x64 {
namespace {

using Xbyak::Xmm;
using Xbyak::Ymm;

bool commutes(Opcode opcode) {
  return opcode == Opcode::kAdd || opcode == Opcode::kMul || opcode == Opcode::kAnd ||
         opcode == Opcode::kOr || opcode == Opcode::kXor || opcode == Opcode::kIntAdd ||
         opcode == Opcode::kDotBFloat16 ||
         (opcode >= Opcode::kIntMul && opcode <= Opcode::kUnsignedMax);
}

// Calls `emit` with the place as a register or a memory operand.
template <class Emit>
void with_operand(Assembler& as, const Place& place, int width, Emit emit) {
  switch (place.kind) {
    case Place::Kind::kRegister:
      return emit(Assembler::vector(place.index, width));
    case Place::Kind::kSpill:
      return emit(as.ptr[as.spill_slot(place.index)]);
    case Place::Kind::kConstant:
      return emit(as.ptr[as.constant(*place.constant)]);
    case Place::Kind::kMemory:
      return emit(as.ptr[as.address_of(place.location)]);
    case Place::Kind::kBroadcast:
      return emit(as.ptr_b[as.address_of(place.location)]);
  }
}

class Encoder {
 public:
  Encoder(Assembler& assembler, const Instruction& instruction, const Allocation& allocation)
      : as_(assembler),
        in_(instruction),
        places_(allocation),
        pd_(instruction.is_double),
        evex_(assembler.format().avx512),
        result_(reg(std::max(allocation.result, 0))) {}

  void encode() {
    switch (in_.opcode) {
      case Opcode::kZero:
        return as_.vxorps(narrow(result_), narrow(result_), narrow(result_));
      case Opcode::kLoad:
        return load();
      case Opcode::kLoadMasked:
        return load_masked();
      case Opcode::kLaneMask:
        return as_.vmovups(result_, as_.mask_vector(lane_mask()));
      case Opcode::kStoreMasked:
        return store_masked();
      case Opcode::kBroadcast:
        return broadcast();
      case Opcode::kIndex:
        return index();
      case Opcode::kInsert:
        return insert();
      case Opcode::kExtract:
        return extract(reg(places_.result, in_.bytes));
      case Opcode::kStore:
        return store();
      case Opcode::kStorePart:
        return store_part();
      case Opcode::kLoadLanes:
      case Opcode::kStoreLanes:
        return move_lanes();
      case Opcode::kPrefetch:
        return prefetch();
      case Opcode::kMove:
        return encode_move(as_, places_.result, in_.width, places_.args[0]);
      case Opcode::kCompare:
        return compare();
      case Opcode::kSelect:
        return select();
      case Opcode::kConvert:
        return convert();
      case Opcode::kCallIf:
        return call_if();
      default:
        break;
    }
    if (is_fused(in_.opcode)) return fused();
    if (in_.args[1] == kNone) return with(0, [&](const Xbyak::Operand& a) { unary(a); });
    const int last = places_.args[0].is_register() ? 1 : 0;
    with(last, [&](const Xbyak::Operand& b) { binary(arg(1 - last), b); });
  }

 private:
  Ymm reg(int index) const { return Assembler::vector(index, in_.width); }
  static Ymm reg(int index, int width) { return Assembler::vector(index, width); }
  static Xmm narrow(const Xmm& wide) { return Xmm(wide.getIdx()); }
  Ymm arg(int index) const { return reg(places_.args[index].index); }
  Xbyak::Address memory() { return as_.ptr[as_.address_of(in_.location)]; }
  uint8_t immediate() const { return static_cast<uint8_t>(in_.immediate); }

  template <class Emit>
  void with(int index, Emit emit) {
    with_operand(as_, places_.args[index], in_.width, emit);
  }

  void unary(const Xbyak::Operand& a) {
    const Ymm& r = result_;
    switch (in_.opcode) {
      case Opcode::kSqrt:
        return pd_ ? as_.vsqrtpd(r, a) : as_.vsqrtps(r, a);
      case Opcode::kRound:
        if (evex_)
          return pd_ ? as_.vrndscalepd(r, a, immediate()) : as_.vrndscaleps(r, a, immediate());
        return pd_ ? as_.vroundpd(r, a, immediate()) : as_.vroundps(r, a, immediate());
      case Opcode::kShiftLeft:
        return pd_ ? as_.vpsllq(r, a, immediate()) : as_.vpslld(r, a, immediate());
      case Opcode::kShiftRight:
        return pd_ ? as_.vpsrlq(r, a, immediate()) : as_.vpsrld(r, a, immediate());
      case Opcode::kShiftRightSigned:
        return pd_ ? as_.vpsraq(r, a, immediate()) : as_.vpsrad(r, a, immediate());
      case Opcode::kRotateLeft:
        return pd_ ? as_.vprolq(r, a, immediate()) : as_.vprold(r, a, immediate());
      case Opcode::kShortShiftLeft:
        return as_.vpsllw(r, a, immediate());
      case Opcode::kShortShiftRight:
        return as_.vpsrlw(r, a, immediate());
      case Opcode::kShortShiftRightSigned:
        return as_.vpsraw(r, a, immediate());
      case Opcode::kIntAbs:
        return pd_ ? as_.vpabsq(r, a) : as_.vpabsd(r, a);
      case Opcode::kSwapPairs:
        return pd_ ? as_.vpermilpd(r, a, 0x55) : as_.vpermilps(r, a, 0xb1);
      case Opcode::kRepeatEven:
        return pd_ ? as_.vmovddup(r, a) : as_.vmovsldup(r, a);
      case Opcode::kRepeatOdd:
        return pd_ ? as_.vpermilpd(r, a, 0xff) : as_.vmovshdup(r, a);
      default:
        throw InternalError("not a unary vector instruction");
    }
  }

  void binary(const Ymm& a, const Xbyak::Operand& b) {
    const Ymm& r = result_;
    switch (in_.opcode) {
      case Opcode::kAdd:
        return pd_ ? as_.vaddpd(r, a, b) : as_.vaddps(r, a, b);
      case Opcode::kSub:
        return pd_ ? as_.vsubpd(r, a, b) : as_.vsubps(r, a, b);
      case Opcode::kMul:
        return pd_ ? as_.vmulpd(r, a, b) : as_.vmulps(r, a, b);
      case Opcode::kDiv:
        return pd_ ? as_.vdivpd(r, a, b) : as_.vdivps(r, a, b);
      case Opcode::kMin:
        return pd_ ? as_.vminpd(r, a, b) : as_.vminps(r, a, b);
      case Opcode::kMax:
        return pd_ ? as_.vmaxpd(r, a, b) : as_.vmaxps(r, a, b);
      case Opcode::kScale:
        return pd_ ? as_.vscalefpd(r, a, b) : as_.vscalefps(r, a, b);
      case Opcode::kAnd:
        return pd_ ? as_.vandpd(r, a, b) : as_.vandps(r, a, b);
      case Opcode::kAndNot:
        return pd_ ? as_.vandnpd(r, a, b) : as_.vandnps(r, a, b);
      case Opcode::kOr:
        return pd_ ? as_.vorpd(r, a, b) : as_.vorps(r, a, b);
      case Opcode::kXor:
        return pd_ ? as_.vxorpd(r, a, b) : as_.vxorps(r, a, b);
      case Opcode::kShuffle:
        return pd_ ? as_.vshufpd(r, a, b, immediate()) : as_.vshufps(r, a, b, immediate());
      case Opcode::kDotBFloat16:
        return as_.vdpbf16ps(r, a, b);
      case Opcode::kPermute:
        return as_.vpermd(r, a, b);
      default:
        return integer_binary(a, b);
    }
  }

  void integer_binary(const Ymm& a, const Xbyak::Operand& b) {
    const Ymm& r = result_;
    switch (in_.opcode) {
      case Opcode::kIntAdd:
        return pd_ ? as_.vpaddq(r, a, b) : as_.vpaddd(r, a, b);
      case Opcode::kIntSub:
        return pd_ ? as_.vpsubq(r, a, b) : as_.vpsubd(r, a, b);
      case Opcode::kIntMul:
        return pd_ ? as_.vpmullq(r, a, b) : as_.vpmulld(r, a, b);
      case Opcode::kWordProduct:
        return as_.vpmuludq(r, a, b);
      case Opcode::kSignedWordProduct:
        return as_.vpmuldq(r, a, b);
      case Opcode::kDotBytes:
        return evex_ ? as_.vpdpbusd(r, a, b) : as_.vpdpbusd(r, a, b, Xbyak::VexEncoding);
      case Opcode::kDotShorts:
        return as_.vpmaddwd(r, a, b);
      case Opcode::kIntMin:
        return pd_ ? as_.vpminsq(r, a, b) : as_.vpminsd(r, a, b);
      case Opcode::kIntMax:
        return pd_ ? as_.vpmaxsq(r, a, b) : as_.vpmaxsd(r, a, b);
      case Opcode::kUnsignedMin:
        return pd_ ? as_.vpminuq(r, a, b) : as_.vpminud(r, a, b);
      case Opcode::kUnsignedMax:
        return pd_ ? as_.vpmaxuq(r, a, b) : as_.vpmaxud(r, a, b);
      case Opcode::kShiftLeft:
        return pd_ ? as_.vpsllvq(r, a, b) : as_.vpsllvd(r, a, b);
      case Opcode::kShiftRight:
        return pd_ ? as_.vpsrlvq(r, a, b) : as_.vpsrlvd(r, a, b);
      case Opcode::kShiftRightSigned:
        return pd_ ? as_.vpsravq(r, a, b) : as_.vpsravd(r, a, b);
      default:
        throw InternalError("not a binary vector instruction");
    }
  }

  void fused() {
    using Form = void (Xbyak::CodeGenerator::*)(const Xmm&, const Xmm&, const Xbyak::Operand&);
    using G = Xbyak::CodeGenerator;
    static constexpr Form kForms[4][3][2] = {{{&G::vfmadd231ps, &G::vfmadd231pd},
                                              {&G::vfmadd213ps, &G::vfmadd213pd},
                                              {&G::vfmadd132ps, &G::vfmadd132pd}},
                                             {{&G::vfnmadd231ps, &G::vfnmadd231pd},
                                              {&G::vfnmadd213ps, &G::vfnmadd213pd},
                                              {&G::vfnmadd132ps, &G::vfnmadd132pd}},
                                             {{&G::vfmsub231ps, &G::vfmsub231pd},
                                              {&G::vfmsub213ps, &G::vfmsub213pd},
                                              {&G::vfmsub132ps, &G::vfmsub132pd}},
                                             {{&G::vfmaddsub231ps, &G::vfmaddsub231pd},
                                              {&G::vfmaddsub213ps, &G::vfmaddsub213pd},
                                              {&G::vfmaddsub132ps, &G::vfmaddsub132pd}}};
    const auto emit = [&](int form, int in_register, int last) {
      const Form member =
          kForms[static_cast<int>(in_.opcode) - static_cast<int>(Opcode::kFma)][form][pd_ ? 1 : 0];
      with(last, [&](const Xbyak::Operand& operand) {
        (as_.*member)(result_, arg(in_register), operand);
      });
    };
    const auto is_result = [&](int index) {
      return places_.args[index].is_register() && places_.args[index].index == places_.result;
    };
    if (is_result(2)) return places_.args[0].is_register() ? emit(0, 0, 1) : emit(0, 1, 0);
    const int other = is_result(0) ? 1 : 0;
    places_.args[other].is_register() ? emit(1, other, 2) : emit(2, 2, other);
  }

  // `mask` is a mask register on AVX-512, and a vector register on AVX2.
  template <class Mask>
  void compare_into(const Mask& mask) {
    constexpr uint8_t kAbove = 6;
    const Ymm x = arg(0);
    with(1, [&](const Xbyak::Operand& y) {
      switch (static_cast<Compare>(in_.immediate)) {
        case Compare::kIntEq:
          return pd_ ? as_.vpcmpeqq(mask, x, y) : as_.vpcmpeqd(mask, x, y);
        case Compare::kIntGt:
          return pd_ ? as_.vpcmpgtq(mask, x, y) : as_.vpcmpgtd(mask, x, y);
        case Compare::kUnsignedGt:
          return pd_ ? as_.vpcmpuq(as_.k1, x, y, kAbove) : as_.vpcmpud(as_.k1, x, y, kAbove);
        default:
          return pd_ ? as_.vcmppd(mask, x, y, immediate()) : as_.vcmpps(mask, x, y, immediate());
      }
    });
  }

  void compare() {
    if (!evex_) return compare_into(result_);
    compare_into(as_.k1);
    pd_ ? as_.vpmovm2q(result_, as_.k1) : as_.vpmovm2d(result_, as_.k1);
  }

  void select() {
    if (evex_) {
      compare_into(as_.k1);
      with(2, [&](const Xbyak::Operand& a) {
        pd_ ? as_.vblendmpd(result_ | as_.k1, arg(3), a)
            : as_.vblendmps(result_ | as_.k1, arg(3), a);
      });
      return;
    }
    const Ymm mask = reg(places_.scratch);
    compare_into(mask);
    with(2, [&](const Xbyak::Operand& a) { as_.vblendvps(result_, arg(3), a, mask); });
  }

  void convert() {
    if (const int bytes = bytes_widened(in_)) {
      return with_operand(as_, places_.args[0], register_width(bytes),
                          [&](const Xbyak::Operand& source) { widen(source); });
    }
    const Ymm half_result = reg(places_.result, register_width(in_.width / 2));
    switch (static_cast<Conversion>(in_.immediate)) {
      case Conversion::kFloatToHalf:
        return as_.vcvtps2ph(half_result, arg(0), 0);
      case Conversion::kDoubleToFloat:
        return as_.vcvtpd2ps(half_result, arg(0));
      case Conversion::kIntToFloat:
        return as_.vcvtdq2ps(result_, arg(0));
      case Conversion::kFloatToInt:
        return as_.vcvttps2dq(result_, arg(0));
      case Conversion::kIntToShort:
        return evex_ ? as_.vpmovdw(half_result, arg(0)) : pack_shorts();
      case Conversion::kIntToByte:
        if (evex_) return as_.vpmovdb(narrow(result_), arg(0));
        pack_shorts();
        return as_.vpackuswb(narrow(result_), narrow(result_), narrow(result_));
      case Conversion::kDoubleToInt:
        return as_.vcvttpd2dq(half_result, arg(0));
      case Conversion::kUnsignedToFloat:
        return as_.vcvtudq2ps(result_, arg(0));
      case Conversion::kLongToFloat:
        return as_.vcvtqq2ps(half_result, arg(0));
      case Conversion::kUnsignedLongToFloat:
        return as_.vcvtuqq2ps(half_result, arg(0));
      case Conversion::kLongToDouble:
        return as_.vcvtqq2pd(result_, arg(0));
      case Conversion::kUnsignedLongToDouble:
        return as_.vcvtuqq2pd(result_, arg(0));
      case Conversion::kDoubleToLong:
        return as_.vcvttpd2qq(result_, arg(0));
      case Conversion::kDoubleToUnsignedLong:
        return as_.vcvttpd2uqq(result_, arg(0));
      default:
        throw InternalError("an unknown conversion");
    }
  }

  void widen(const Xbyak::Operand& source) {
    switch (static_cast<Conversion>(in_.immediate)) {
      case Conversion::kHalfToFloat:
        return as_.vcvtph2ps(result_, source);
      case Conversion::kFloatToDouble:
        return as_.vcvtps2pd(result_, source);
      case Conversion::kIntToDouble:
        return as_.vcvtdq2pd(result_, source);
      case Conversion::kSignedByteToInt:
        return as_.vpmovsxbd(result_, source);
      case Conversion::kByteToInt:
        return as_.vpmovzxbd(result_, source);
      case Conversion::kSignedShortToInt:
        return as_.vpmovsxwd(result_, source);
      case Conversion::kShortToInt:
        return as_.vpmovzxwd(result_, source);
      case Conversion::kSignedIntToLong:
        return as_.vpmovsxdq(result_, source);
      case Conversion::kIntToLong:
        return as_.vpmovzxdq(result_, source);
      default:
        throw InternalError("not a widening conversion");
    }
  }

  void pack_shorts() {
    as_.vpackusdw(result_, arg(0), arg(0));
    if (in_.width == 32) as_.vpermq(result_, result_, 0x08);
  }

  void load() {
    const Ymm whole = reg(places_.result, register_width(in_.bytes));
    if (in_.bytes == 4) return as_.vmovss(whole, memory());
    if (in_.bytes == 8) return as_.vmovsd(whole, memory());
    if (in_.bytes == register_width(in_.bytes)) return as_.vmovups(whole, memory());
    if (evex_) {
      const Xbyak::Opmask mask = as_.mask_of_first(in_.bytes / 4);
      return as_.vmovups(whole | mask | as_.T_z, memory());
    }
    VectorCode::Bytes mask{};
    std::memset(mask.data(), 0xff, in_.bytes);
    as_.vmovups(whole, as_.ptr[as_.constant(mask)]);
    as_.vmaskmovps(whole, whole, memory());
  }

  LaneMask lane_mask() const { return {immediate(), in_.bytes}; }

  void load_masked() {
    if (!evex_) {
      as_.vmovups(result_, as_.mask_vector(lane_mask()));
      return as_.vmaskmovps(result_, result_, memory());
    }
    const Ymm lanes = result_ | as_.mask_of(lane_mask()) | as_.T_z;
    if (in_.bytes == 1) return as_.vmovdqu8(lanes, memory());
    in_.bytes == 2 ? as_.vmovdqu16(lanes, memory()) : as_.vmovups(lanes, memory());
  }

  void store_masked() {
    if (!evex_) {
      as_.vmovups(reg(places_.scratch), as_.mask_vector(lane_mask()));
      return as_.vmaskmovps(memory(), reg(places_.scratch), arg(0));
    }
    const Xbyak::Opmask mask = as_.mask_of(lane_mask());
    if (in_.bytes == 1) return as_.vmovdqu8(memory() | mask, arg(0));
    in_.bytes == 2 ? as_.vmovdqu16(memory() | mask, arg(0)) : as_.vmovups(memory() | mask, arg(0));
  }

  void broadcast() {
    if (in_.bytes == 1) return as_.vpbroadcastb(result_, memory());
    if (in_.bytes == 2) return as_.vpbroadcastw(result_, memory());
    if (in_.bytes == 4) return as_.vbroadcastss(result_, memory());
    if (in_.width == 16)
      return in_.bytes == 8 ? as_.vmovddup(result_, memory()) : as_.vmovups(result_, memory());
    if (in_.bytes == 8) return as_.vbroadcastsd(result_, memory());
    evex_ ? as_.vbroadcastf32x4(result_, memory()) : as_.vbroadcastf128(result_, memory());
  }

  void index() {
    as_.lea(as_.rax, memory());
    as_.shr(as_.rax, 2);
    as_.vmovd(narrow(result_), as_.eax);
    as_.vpbroadcastd(result_, narrow(result_));
  }

  void insert() {
    const auto lane = [&](const Xbyak::Operand& part) {
      evex_ ? as_.vinsertf32x4(result_, arg(0), part, immediate())
            : as_.vinsertf128(result_, arg(0), part, immediate());
    };
    if (in_.bytes == 32) {
      return as_.vinsertf64x4(Xbyak::Zmm(places_.result), Xbyak::Zmm(places_.args[0].index),
                              reg(places_.args[1].index, 32), immediate());
    }
    if (in_.args[1] != kNone) return lane(narrow(arg(1)));
    switch (in_.bytes) {
      case 1:
        return as_.vpinsrb(result_, arg(0), memory(), immediate());
      case 2:
        return as_.vpinsrw(result_, arg(0), memory(), immediate());
      case 4:
        return as_.vinsertps(result_, arg(0), memory(), immediate() << 4);
      case 8:
        return in_.immediate == 1 ? as_.vmovhps(result_, arg(0), memory())
                                  : as_.vmovlps(result_, arg(0), memory());
      default:
        return lane(memory());
    }
  }

  void extract(const Xbyak::Operand& to) {
    if (in_.bytes == 32)
      return as_.vextractf64x4(to, Xbyak::Zmm(places_.args[0].index), immediate());
    evex_ ? as_.vextractf32x4(to, arg(0), immediate()) : as_.vextractf128(to, arg(0), immediate());
  }

  void store() {
    const Ymm whole = reg(places_.args[0].index, register_width(in_.bytes));
    if (in_.bytes != register_width(in_.bytes)) {
      const Xbyak::Opmask mask = as_.mask_of_first(in_.bytes / 4);
      return as_.vmovups(memory() | mask, whole);
    }
    in_.immediate == 1 ? as_.vmovntps(memory(), whole) : as_.vmovups(memory(), whole);
  }

  void store_part() {
    const Xmm low = narrow(arg(0));
    const bool first = in_.immediate == 0;
    switch (in_.bytes) {
      case 1:
        return as_.vpextrb(memory(), low, immediate());
      case 2:
        return as_.vpextrw(memory(), low, immediate());
      case 4:
        return first ? as_.vmovss(memory(), low) : as_.vextractps(memory(), low, immediate());
      case 8:
        return first ? as_.vmovsd(memory(), low) : as_.vmovhps(memory(), low);
      default:
        return first ? as_.vmovups(memory(), low) : extract(memory());
    }
  }

  void move_lanes() {
    const Xbyak::Opmask mask = as_.mask_of(static_cast<int>(in_.immediate));
    if (in_.opcode == Opcode::kStoreLanes) return as_.vmovups(memory() | mask, arg(0));
    if (in_.args[0] == kNone) return as_.vmovups(result_ | mask | as_.T_z, memory());
    as_.vblendmps(result_ | mask, arg(0), memory());
  }

  void prefetch() {
    switch (static_cast<Prefetch>(in_.immediate)) {
      case Prefetch::kNear:
        return as_.prefetcht0(memory());
      case Prefetch::kFar:
        return as_.prefetcht1(memory());
      case Prefetch::kForWrite:
        return as_.prefetchw(memory());
    }
  }

  void call_if() {
    Xbyak::Label done;
    if (evex_) {
      as_.vptestmd(as_.k1, arg(0), arg(0));
      as_.kortestw(as_.k1, as_.k1);
    } else {
      as_.vptest(arg(0), arg(0));
    }
    as_.jz(done);
    as_.vmovups(as_.ptr[as_.call_argument(0)], arg(1));
    if (in_.args[2] != kNone) as_.vmovups(as_.ptr[as_.call_argument(1)], arg(2));
    as_.call_pointwise(in_.immediate, in_.width / (pd_ ? 8 : 4));
    as_.vmovups(result_, as_.ptr[as_.call_result()]);
    as_.L(done);
  }

  Assembler& as_;
  const Instruction& in_;
  const Allocation& places_;
  bool pd_;
  bool evex_;
  Ymm result_;
};

}  // namespace

int bytes_widened(const Instruction& instruction) {
  if (instruction.opcode != Opcode::kConvert) return 0;
  switch (static_cast<Conversion>(instruction.immediate)) {
    case Conversion::kSignedByteToInt:
    case Conversion::kByteToInt:
      return instruction.width / 4;
    case Conversion::kHalfToFloat:
    case Conversion::kFloatToDouble:
    case Conversion::kIntToDouble:
    case Conversion::kSignedShortToInt:
    case Conversion::kShortToInt:
    case Conversion::kSignedIntToLong:
    case Conversion::kIntToLong:
      return instruction.width / 2;
    default:
      return 0;
  }
}

int memory_arguments(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (is_fused(opcode)) return 0b111;
  if (commutes(opcode)) return 0b11;
  if (bytes_widened(instruction) > 0) return 0b1;
  switch (opcode) {
    case Opcode::kSub:
    case Opcode::kDiv:
    case Opcode::kMin:
    case Opcode::kMax:
    case Opcode::kScale:
    case Opcode::kAndNot:
    case Opcode::kDotBytes:
    case Opcode::kIntSub:
    case Opcode::kShiftLeft:
    case Opcode::kShiftRight:
    case Opcode::kShiftRightSigned:
    case Opcode::kCompare:
    case Opcode::kShuffle:
      return 0b10;
    case Opcode::kSelect:
      return 0b110;
    case Opcode::kSqrt:
    case Opcode::kRound:
    case Opcode::kIntAbs:
      return 0b1;
    default:
      return 0;
  }
}

void encode(Assembler& assembler, const Instruction& instruction, const Allocation& allocation) {
  Encoder(assembler, instruction, allocation).encode();
}

void encode_move(Assembler& assembler, int result, int width, const Place& from) {
  if (from.is_register() && from.index == result) return;
  with_operand(assembler, from, width, [&](const Xbyak::Operand& source) {
    assembler.vmovups(Assembler::vector(result, width), source);
  });
}

}  // namespace einjit::jit::x64
