#include "jit/plan/repeat_runner.h"

#include <algorithm>
#include <cstring>

#include "core/interrupt.h"
#include "ops/make.h"

namespace einjit::jit {
namespace {

// A state's values take turns in a ring of rooms in the scratch memory, so none is ever moved.
class RepeatRunner final : public Runner {
 public:
  explicit RepeatRunner(const Call& call)
      : call_(call), repeat_(*ops::as<ops::Repeat>(*call.op)), form_(call.turn->form) {
    for (size_t state = 0; state < repeat_.lags.size(); ++state) {
      const int64_t rooms = call.turn->is_in_place[state]
                                ? 1
                                : std::max(repeat_.lags[state] + 1, repeat_.kept[state]);
      const bool is_result = rooms == 1 && repeat_.kept[state] == 1;
      rings_.push_back({is_result, is_result ? form_.offsets[state] : scratch_bytes,
                        room_for(form_.bytes[state]), rooms});
      if (!is_result) scratch_bytes += rooms * rings_.back().room_bytes;
    }
    for (size_t table = form_.first_table; table < form_.first_list; ++table) {
      const ValueInfo& row = form_.inputs[table];
      row_bytes_.push_back(element_count(Dims(row.shape)) * item_size(row.dtype));
    }
    cached_bytes = call.turn->plan->summary().cached_bytes;
    description = concat(repeat_.turns, " turns");
  }

  void run(char* const* buffers, char* scratch, Turn /*turn*/) const override {
    const auto operand = [&](size_t index) { return buffers[call_.inputs[index].buffer]; };
    char* const result = buffers[call_.output.buffer];
    const auto room = [&](size_t state, int64_t turn) {
      return (rings_[state].is_result ? result : scratch) + rings_[state].offset_at(turn);
    };
    std::vector<char*> inputs(form_.inputs.size());
    std::vector<char*> outputs(form_.outputs.size());
    for_each_earlier([&](size_t input, size_t state, int64_t lag) {
      std::memcpy(room(state, -lag), operand(input), form_.bytes[state]);
    });
    for (size_t i = form_.first_fixed; i < form_.first_table; ++i) inputs[i] = operand(i);
    for (int64_t turn = 0; turn < repeat_.turns; ++turn) {
      check_interrupt();
      for_each_earlier([&](size_t input, size_t state, int64_t lag) {
        inputs[input] = room(state, turn - lag);
      });
      for (size_t i = form_.first_table; i < form_.first_list; ++i)
        inputs[i] = operand(i) + (turn * row_bytes_[i - form_.first_table]);
      for (size_t i = form_.first_list; i < inputs.size(); ++i)
        inputs[i] = operand(form_.first_list + ((i - form_.first_list) * repeat_.turns) + turn);
      for (size_t i = 0; i < outputs.size(); ++i) {
        outputs[i] =
            i < rings_.size() ? room(i, turn) : result + form_.offsets[i] + (turn * form_.bytes[i]);
      }
      call_.turn->plan->run(inputs.data(), outputs.data());
    }
    for (size_t state = 0; state < rings_.size(); ++state) {
      for (int64_t age = 0; age < repeat_.kept[state] && !rings_[state].is_result; ++age) {
        std::memcpy(result + form_.offset_of_kept(state, age), room(state, repeat_.turns - 1 - age),
                    form_.bytes[state]);
      }
    }
  }

 private:
  struct Ring {
    bool is_result = false;  // Its one room is its place in the result.
    int64_t start = 0;
    int64_t room_bytes = 0;
    int64_t rooms = 1;

    int64_t offset_at(int64_t turn) const { return start + ((turn + rooms) % rooms * room_bytes); }
  };

  // Large rooms lie some lines beyond a whole number of pages apart. Otherwise a load would wait
  // for each store to another room at the same place in its page.
  static int64_t room_for(int64_t bytes) {
    constexpr int64_t kPageBytes = 4096;
    return bytes < kPageBytes ? round_up(bytes, kLineBytes)
                              : round_up(bytes, kPageBytes) + (17 * kLineBytes);
  }

  template <class Visitor>
  void for_each_earlier(Visitor visit) const {
    size_t input = 0;
    for (size_t state = 0; state < rings_.size(); ++state) {
      for (int64_t lag = 1; lag <= repeat_.lags[state]; ++lag) visit(input++, state, lag);
    }
  }

  Call call_;
  const ops::Repeat& repeat_;
  const ops::Repeat::Form& form_;
  std::vector<Ring> rings_;
  Dims row_bytes_;
};

}  // namespace

RunnerPtr make_repeat_runner(const Call& call) { return std::make_unique<RepeatRunner>(call); }

}  // namespace einjit::jit
