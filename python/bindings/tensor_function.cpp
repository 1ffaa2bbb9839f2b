// Runs one graph of a compiled model on tensors. Its plans are the model's, and not the cache's.
#include <algorithm>
#include <map>

#include "core/error.h"
#include "jit/runtime/threads.h"
#include "ops/transform.h"
#include "python/bindings/bind.h"
#include "python/bindings/dlpack.h"
#include "python/bindings/in_place.h"

namespace einjit::python {
namespace {

// A result from this size on comes from the pool, whose pages are not fresh. A smaller one is in
// the framework's own memory, which alone can be resized.
constexpr int64_t kPooledResultBytes = 32 << 10;
// Of the plans for other sizes than the latest call's.
constexpr int64_t kMostPlanBytes = 64 << 20;

using AxisOrder = std::optional<std::vector<int>>;

class TensorArguments {
 public:
  TensorArguments(const py::tuple& objects, const TensorExchange& exchange, py::handle tensor_type)
      : operands_(objects.size()), numbers_(objects.size()) {
    for (size_t place = 0; place < objects.size(); ++place) {
      PyObject* object = PyTuple_GET_ITEM(objects.ptr(), place);
      const bool is_tensor =
          PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(tensor_type.ptr()));
      BorrowedArray& operand = operands_[place];
      operand = is_tensor ? exchange.operand(object) : number(object, numbers_[place]);
      if (!operand.data && element_count(std::span(operand.shape, operand.ndim)) > 0)
        throw ValueError("a tensor has no memory for its elements: its storage was freed");
    }
  }

  std::span<const BorrowedArray> operands() const { return operands_.span(); }

  bool any_overlaps_another(std::span<const int> places) const {
    if (places.empty()) return false;
    std::vector<AddressRange> ranges;
    for (const BorrowedArray& operand : operands()) ranges.push_back(address_range(operand));
    return std::ranges::any_of(places, [&](int place) {
      const auto meets = [&](const AddressRange& other) { return ranges[place].meets(other); };
      return std::ranges::count_if(ranges, meets) > 1;
    });
  }

 private:
  union Number {
    bool truth;
    int64_t integer;
    double real;
  };

  static BorrowedArray number(PyObject* object, Number& value) {
    DType dtype = DType::kInt64;
    if (PyBool_Check(object)) {
      dtype = DType::kBool;
      value.truth = object == Py_True;
    } else if (PyFloat_Check(object)) {
      dtype = DType::kFloat64;
      value.real = PyFloat_AS_DOUBLE(object);
    } else {
      value.integer = PyLong_AsLongLong(object);
      if (PyErr_Occurred()) throw PythonError();
    }
    return {.data = reinterpret_cast<char*>(&value),
            .type_number = kNoTypeNumber,
            .dtype = dtype,
            .aligned = true};
  }

  ShortArray<BorrowedArray> operands_;
  ShortArray<Number> numbers_;
};

// The GIL guards it.
class TensorFunction {
 public:
  TensorFunction(const GraphHandle& graph, int gopt_level, std::vector<int> written,
                 std::vector<AxisOrder> orders, py::type tensor_type, py::function allocate,
                 bool allows_winograd, std::vector<uint64_t> varying_axes)
      : graph_(graph.graph),
        shape_inputs_(shape_inputs(*graph_)),
        gopt_level_(gopt_level),
        allows_winograd_(allows_winograd),
        varying_axes_(std::move(varying_axes)),
        written_(std::move(written)),
        orders_(std::move(orders)),
        exchange_(tensor_type.ptr()),
        tensor_type_(std::move(tensor_type)),
        allocate_(std::move(allocate)) {
    ensure(written_.size() + orders_.size() == graph_->outputs.size(), "an output has no place");
    for (const size_t place : written_) ensure(place < graph_->inputs.size(), "no such input");
  }

  py::tuple run(const py::tuple& objects, int threads) {
    const jit::ThreadLimit limit(std::min(threads, jit::num_threads()));
    const jit::OpenMpTeamScope team;
    const TensorArguments arguments(objects, exchange_, tensor_type_);
    const std::span<const BorrowedArray> operands = arguments.operands();
    const EntryPtr entry = entry_for(arguments);
    const std::vector<Layout>& layouts = entry->launcher.plan()->summary().outputs;

    ShortArray<char*> outputs(layouts.size());
    std::vector<Tensor> apart;
    for (size_t index = 0; index < written_.size(); ++index) {
      if (!entry->is_in_place)
        apart.push_back(Tensor::zeros(layouts[index].dtype, layouts[index].shape));
      outputs[index] = apart.empty() ? operands[written_[index]].data : apart.back().data.get();
    }
    py::tuple results(orders_.size());
    for (size_t index = written_.size(); index < layouts.size(); ++index) {
      results[index - written_.size()] =
          new_result(layouts[index], entry->allocations[index], outputs[index]);
    }
    {
      std::optional<SignalDelay> delay;
      if (entry->is_in_place) delay.emplace();
      entry->launcher.run(operands, outputs.data());
    }
    for (size_t index = 0; index < apart.size(); ++index) {
      const BorrowedArray& operand = operands[written_[index]];
      copy_view(apart[index].view(), {operand.data, operand.layout()});
    }
    ++runs;
    issue_pending_warnings();
    return results;
  }

  PlanHandle plan(const py::tuple& objects, int threads) {
    const jit::ThreadLimit limit(std::min(threads, jit::num_threads()));
    const TensorArguments arguments(objects, exchange_, tensor_type_);
    const EntryPtr entry = entry_for(arguments);
    const jit::PlanPtr& plan = entry->launcher.plan();
    issue_pending_warnings();
    return {plan, plan->summary(), layouts_of(arguments.operands()), true,
            entry->is_in_place ? written_ : std::vector<int>()};
  }

  int64_t runs = 0;
  int64_t compilations = 0;
  int64_t held_bytes = 0;

 private:
  struct Entry {
    Launcher launcher;
    bool is_in_place = false;
    std::vector<py::object> allocations;  // For each small output, the arguments of `allocate_`.
    int64_t bytes = 0;
    int64_t last_use = 0;
  };
  using EntryPtr = std::shared_ptr<Entry>;

  EntryPtr entry_for(const TensorArguments& arguments) {
    const std::span<const BorrowedArray> operands = arguments.operands();
    ensure(operands.size() == graph_->inputs.size(), "a part has the wrong number of arguments");
    const bool overlaps = arguments.any_overlaps_another(written_);
    CallKey key;
    key.add(jit::num_threads() << 1 | int{overlaps});
    for (const BorrowedArray& operand : operands) key.add(operand);
    add_values(key, operands, shape_inputs_);
    const auto found = entries_.find(key.bytes());
    EntryPtr entry =
        found != entries_.end() ? found->second : keep(key, compile(operands, overlaps));
    entry->last_use = runs;
    return entry;
  }

  Entry compile(std::span<const BorrowedArray> operands, bool overlaps) const {
    const auto takes_updates = [&](int place) { return can_be_updated(operands[place].layout()); };
    // At a negative level, a check that fails must find nothing written.
    Entry entry{.is_in_place = !written_.empty() && !overlaps && gopt_level_ >= 0 &&
                               std::ranges::all_of(written_, takes_updates)};
    jit::PlanRequest request{.varying_axes = varying_axes_,
                             .inputs_on_lines = true,
                             .gopt_level = gopt_level_,
                             .allows_winograd = allows_winograd_};
    for (const int place : written_) {
      jit::OutputRequest& output = request.outputs.emplace_back();
      const Layout layout = operands[place].layout();
      if (entry.is_in_place) output.updates = place;
      if (!entry.is_in_place) output.fixed = dense_layout(layout.dtype, layout.shape);
    }
    for (const AxisOrder& order : orders_)
      request.outputs.push_back(
          {.order = order.value_or(std::vector<int>()), .may_reorder = !order});
    const jit::PlanPtr plan =
        plan_graph(graph_, operands, shape_inputs_, std::move(request), jit::new_plan);
    entry.launcher = {plan, gopt_level_};
    entry.bytes = plan->summary().cached_bytes;
    for (const Layout& layout : plan->summary().outputs)
      entry.allocations.push_back(allocation_of(layout));
    return entry;
  }

  EntryPtr keep(const CallKey& key, Entry entry) {
    ++compilations;
    while (held_bytes > kMostPlanBytes) {
      const auto oldest = std::ranges::min_element(
          entries_, {}, [](const auto& each) { return each.second->last_use; });
      held_bytes -= oldest->second->bytes;
      entries_.erase(oldest);
    }
    entry.bytes += std::ssize(key.bytes());
    const auto [kept, is_new] =
        entries_.try_emplace(std::string(key.bytes()), std::make_shared<Entry>(std::move(entry)));
    if (is_new) held_bytes += kept->second->bytes;
    return kept->second;
  }

  static py::object allocation_of(const Layout& layout) {
    if (element_count(layout.shape) * item_size(layout.dtype) >= kPooledResultBytes) return {};
    Dims strides = layout.strides;
    for (int64_t& stride : strides) stride /= item_size(layout.dtype);
    return py::make_tuple(py::tuple(py::cast(layout.shape)), py::tuple(py::cast(strides)),
                          layout.dtype);
  }

  py::object new_result(const Layout& layout, const py::object& allocation, char*& data) const {
    if (!allocation)
      return py::reinterpret_steal<py::object>(exchange_.new_tensor(layout, data).release());
    auto tensor = py::reinterpret_steal<py::object>(
        checked(PyObject_CallObject(allocate_.ptr(), allocation.ptr())));
    if (!py::type::handle_of(tensor).is(tensor_type_))
      throw TypeError("a compiled model cannot run under a mode that replaces its tensors");
    data = exchange_.operand(tensor.ptr()).data;
    return tensor;
  }

  GraphPtr graph_;
  std::vector<int> shape_inputs_;
  int gopt_level_;
  bool allows_winograd_;
  std::vector<uint64_t> varying_axes_;
  std::vector<int> written_;
  std::vector<AxisOrder> orders_;
  TensorExchange exchange_;
  py::type tensor_type_;
  py::function allocate_;
  std::map<std::string, EntryPtr, std::less<>> entries_;
};

}  // namespace

void bind_tensor_function(py::module_& module) {
  using namespace pybind11::literals;
  py::class_<TensorFunction>(module, "TensorFunction")
      .def(py::init<const GraphHandle&, int, std::vector<int>, std::vector<AxisOrder>, py::type,
                    py::function, bool, std::vector<uint64_t>>(),
           "graph"_a, "gopt_level"_a, "written"_a, "orders"_a, "tensor_type"_a, "allocate"_a,
           "allows_winograd"_a, "varying_axes"_a = std::vector<uint64_t>())
      .def("run", &TensorFunction::run)
      .def("plan", &TensorFunction::plan)
      .def_readonly("runs", &TensorFunction::runs)
      .def_readonly("compilations", &TensorFunction::compilations)
      .def_readonly("held_bytes", &TensorFunction::held_bytes);
}

}  // namespace einjit::python
