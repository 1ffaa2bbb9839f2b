#include "jit/lower/narrow_products.h"

#include "jit/schedule/words.h"
#include "tests/cpp/passes/graph_builder.h"

namespace einjit::jit::testing {
namespace {

using enum DType;

ValueId bytes(GraphBuilder& build, const Dims& shape, DType dtype) {
  const ValueId input = build.input(shape, dtype);
  const Tensor& array = build.arrays.back();
  std::generate_n(array.elements<uint8_t>(), array.size(),
                  [&] { return static_cast<uint8_t>(build.random()); });
  return build.op(ops::TypeCvt{kInt32}, {input});
}

TEST(ByteProducts, VnniGetsOneSignedAndOneUnsignedFactor) {
  Target target = named_target("icelake");
  target.backend = Backend::kXbyak;
  for (int variant = 0; variant < 16; ++variant) {
    GraphBuilder build(variant);
    const auto factor = [&](const Dims& shape, const Dims& zeros, int bits) {
      const ValueId values = bytes(build, shape, (bits & 1) != 0 ? kInt8 : kUInt8);
      return (bits & 2) == 0 ? values
                             : build.apply(Pointwise::kSub, {values, bytes(build, zeros, kInt8)});
    };
    const ValueId left = factor({20, 37}, {20, 1}, variant);
    build.output(build.matmul(left, factor({37, 24}, {24}, variant >> 2)));
    Program program = build.lower();
    multiply_bytes(program, target);
    build.check(program, 0);

    for (Buffer& buffer : program.buffers)
      buffer.layout = dense_layout(buffer.layout.dtype, buffer.layout.shape);
    const Statement& product = program.statement(program.steps.size() - 1);
    const std::optional<Task> words = in_words(make_task(product, program.buffers, target));
    EXPECT_TRUE(words && words->dot && words->dot->is_instruction_of(target)) << to_string(program);
  }
}

}  // namespace
}  // namespace einjit::jit::testing
