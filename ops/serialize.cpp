// The format: the magic bytes, the version, the graph's fields in order, and a checksum. Numbers
// are 64-bit and little-endian, as are arrays' elements; a list or string starts with its length.
#include <algorithm>
#include <bit>
#include <utility>

#include "core/error.h"
#include "ops/bytes.h"
#include "ops/einsum/equation.h"
#include "ops/make.h"
#include "ops/transform.h"

namespace einjit {
namespace {

using Value = decltype(Attribute::value);

constexpr std::string_view kMagic{"einjit\0g", 8};
constexpr int64_t kVersion = 1;
constexpr size_t kNumberBytes = 8;
constexpr int kMaxNesting = 32;

Layout stored_layout(DType dtype, const Dims& shape) {
  Layout layout = dense_layout(dtype, shape);
  layout.swapped = std::endian::native != std::endian::little;
  layout.aligned = false;
  return layout;
}

class Writer {
 public:
  explicit Writer(std::string start = {}) : bytes_(std::move(start)) {}
  std::string finish() { return std::move(bytes_); }

  void write(std::monostate /*none*/) {}

  void write(int64_t number) {
    for (size_t i = 0; i < kNumberBytes; ++i) bytes_ += static_cast<char>(number >> (8 * i));
  }

  void write(std::string_view text) {
    write(std::ssize(text));
    bytes_ += text;
  }

  template <class Item>
  void write(const std::vector<Item>& items) {
    write(std::ssize(items));
    for (const Item& item : items) write(item);
  }

  void write(const Tensor& tensor) {
    write(name_of(tensor.dtype));
    write(tensor.shape);
    const size_t start = bytes_.size();
    bytes_.resize(start + tensor.size() * item_size(tensor.dtype));
    copy_view(tensor.view(), {bytes_.data() + start, stored_layout(tensor.dtype, tensor.shape)});
  }

  void write(const Attribute& attribute) {
    write(attribute.name);
    write(static_cast<int64_t>(attribute.value.index()));
    std::visit([this](const auto& value) { write(value); }, attribute.value);
  }

  void write(const Op& op) {
    write(op.name());
    write(op.attributes());
  }

  void write(const Node& node) {
    write(*node.op);
    write(node.inputs);
    write(node.origin);
  }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  bool exhausted() const { return rest_.empty(); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw ValueError("it ends too soon");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  int64_t number() {
    uint64_t value = 0;
    const std::string_view bytes = take(kNumberBytes);
    for (size_t i = 0; i < kNumberBytes; ++i) {
      value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
    }
    return static_cast<int64_t>(value);
  }

  bool flag() { return number() != 0; }
  std::string text() { return std::string(take(number())); }

  ValueId value_id() {
    const int64_t id = number();
    return std::in_range<ValueId>(id) ? static_cast<ValueId>(id) : kNoValue;
  }

  // Every item takes some bytes, so a false length runs out of them rather than of memory.
  template <class Item>
  std::vector<Item> list(Item (Reader::*read_item)()) {
    std::vector<Item> items;
    for (auto left = static_cast<uint64_t>(number()); left > 0; --left) {
      items.push_back((this->*read_item)());
    }
    return items;
  }

  Node node() {
    const std::string name = text();
    return {ops::make_op(name, list(&Reader::attribute)), list(&Reader::value_id), text()};
  }

 private:
  Tensor tensor() {
    const DType dtype = parse_dtype(text());
    const Dims shape = list(&Reader::number);
    if (shape.size() > kMaxRank || !all_known(shape)) throw ValueError("a constant's shape is bad");
    std::string bytes(take(checked_mul(element_count(shape), item_size(dtype))));
    return Tensor::copy_of({bytes.data(), stored_layout(dtype, shape)}, dtype);
  }

  // The cases follow the variant's alternatives.
  Value value() {
    switch (number()) {
      case 0:
        return {};
      case 1:
        return flag();
      case 2:
        return number();
      case 3:
        return text();
      case 4:
        return list(&Reader::number);
      case 5:
        return tensor();
      default:
        throw ValueError("an attribute is of an unknown kind");
    }
  }

  Attribute attribute() { return {text(), value()}; }

  std::string_view rest_;
};

// A custom gradient or a loop holds a graph, which may hold another: this bounds the recursion.
class NestingGuard {
 public:
  NestingGuard() {
    if (depth() == kMaxNesting)
      throw ValueError("its custom gradients or loops are nested too deeply");
    ++depth();
  }
  ~NestingGuard() { --depth(); }
  NestingGuard(const NestingGuard&) = delete;
  NestingGuard& operator=(const NestingGuard&) = delete;

 private:
  static int& depth() {
    thread_local int depth = 0;
    return depth;
  }
};

// FNV-1a.
int64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

void restore_einsum(Graph& graph) {
  const Equation equation = bind_ranks(parse_equation(graph.equation), std::nullopt);
  if (equation.operands.size() != graph.inputs.size() || graph.outputs.size() != 1) {
    throw ValueError("its equation does not match its inputs and outputs");
  }
  graph.einsum = ops::make_op("Einsum", {{"equation", graph.equation}});
}

Graph read_graph(std::string_view bytes) {
  const NestingGuard guard;
  Reader reader(bytes);
  if (reader.take(kMagic.size()) != kMagic) throw ValueError("the bytes are something else");
  if (const int64_t version = reader.number(); version != kVersion) {
    throw ValueError(
        concat("its format is version ", version, ", and this einjit reads ", kVersion));
  }
  const size_t end = bytes.size() - kNumberBytes;
  if (Reader(bytes.substr(end)).number() != checksum(bytes.substr(0, end))) {
    throw ValueError("it is damaged or cut short");
  }
  Graph graph{reader.text(),
              parse_dtype(reader.text()),
              reader.list(&Reader::node),
              reader.list(&Reader::value_id),
              reader.list(&Reader::value_id),
              reader.list(&Reader::flag),
              reader.text()};
  reader.take(kNumberBytes);
  if (!reader.exhausted()) throw ValueError("other bytes follow it");
  verify(graph);
  if (!graph.equation.empty()) restore_einsum(graph);
  return graph;
}

}  // namespace

std::string bytes_of(const Op& op) {
  Writer writer;
  writer.write(op);
  return writer.finish();
}

std::string with_checksum(std::string bytes) {
  const int64_t sum = checksum(bytes);
  Writer writer(std::move(bytes));
  writer.write(sum);
  return writer.finish();
}

std::string serialize(const Graph& graph) {
  Writer writer{std::string(kMagic)};
  writer.write(kVersion);
  writer.write(graph.name);
  writer.write(name_of(graph.dtype));
  writer.write(graph.nodes);
  writer.write(graph.inputs);
  writer.write(graph.outputs);
  writer.write(graph.output_has_grad);
  writer.write(graph.equation);
  return with_checksum(writer.finish());
}

Graph deserialize(std::string_view bytes) {
  const auto refusal = [](const Error& error) {
    return ValueError(concat("cannot read the subgraph: ", error.what()));
  };
  try {
    return read_graph(bytes);
  } catch (const ValueError& error) {
    throw refusal(error);
  } catch (const TypeError& error) {
    throw refusal(error);
  }
}

}  // namespace einjit
