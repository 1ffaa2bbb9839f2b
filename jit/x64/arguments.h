#pragma once

#include <span>
#include <vector>

#include "jit/kernel/nest.h"
#include "jit/x64/pieces.h"

namespace einjit::jit::x64 {

// A place in the block of 8-byte numbers from which a kernel with open sizes reads all that depends
// on them. The block starts with a 1 and the sizes themselves.
enum class Argument : int { kOne };

// The generator sees nests whose open sizes hold the places of their arguments, so it cannot depend
// on their values. Gives how many there are.
int number_open_sizes(Nest& nest, Tiling& tiling);
constexpr Argument argument_in(int64_t open_size) { return static_cast<Argument>(open_size); }

struct Multiple {
  int64_t factor = 1;
  Argument argument = Argument::kOne;

  bool is_constant() const { return argument == Argument::kOne; }
  bool operator==(const Multiple&) const = default;
};

// The lanes that an open axis has in its last vector, from lane `first` on.
struct LaneMask {
  int first = 0;
  int item_bytes = 4;

  bool operator==(const LaneMask&) const = default;
};

// How the arguments follow from the sizes. Each is added when the code first asks for it.
class Arguments {
 public:
  // The arguments for one way to cut an open axis.
  struct Cut {
    Pieces pieces;
    Argument extent;
    Argument covered;  // By the pieces that are not masked.

    Argument count_of(int piece) const {
      return static_cast<Argument>(static_cast<int>(covered) + 1 + piece);
    }
  };

  explicit Arguments(int sizes) : sizes_(sizes), count_(1 + sizes) {}

  bool any() const { return sizes_ > 0; }

  Cut add_cut(Pieces pieces, Argument extent);
  Multiple product(Multiple a, Multiple b);
  Argument value_of(Multiple multiple);
  Multiple sum(std::span<const Multiple> parts);
  // A bit for each item, or for each 4 bytes of wider ones.
  Argument mask_bits(LaneMask lanes) { return mask(lanes, false); }
  // 64 bytes, with all bits set in those items.
  Argument mask_vector(LaneMask lanes) { return mask(lanes, true); }
  void add_iterations(Multiple count) { iterations_.push_back(count); }

  Dims values_for(std::span<const int64_t> sizes) const;
  int64_t iterations(const Dims& values) const;
  int64_t cached_bytes() const;

 private:
  struct Product {
    Argument target;
    Argument a;
    Argument b;
    int64_t factor;
  };
  struct Sum {
    Argument target;
    std::vector<Multiple> parts;
  };
  struct Mask {
    Argument target;
    LaneMask lanes;
    bool is_vector;
  };

  Argument allocate(int places);
  Argument find_product(int64_t factor, Argument a, Argument b);
  Argument mask(LaneMask lanes, bool is_vector);

  int sizes_;
  int count_;
  std::vector<Cut> cuts_;
  std::vector<Product> products_;
  std::vector<Sum> sums_;  // No product depends on one.
  std::vector<Mask> masks_;
  std::vector<Multiple> iterations_;
};

}  // namespace einjit::jit::x64
