#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "boxkiln/buffers.h"
#include "guarded.h"

namespace boxkiln::python {
namespace {

using namespace nb::literals;
using SharedBuffers = Guarded<Buffers>;
using SharedContext = Guarded<Context>;

/// An address, a shape and NumPy's name for the type.
using Place = std::tuple<std::uintptr_t, Shape, std::string>;
using Places = std::vector<Place>;

std::vector<DeviceTensor> tensors_at(const Places& places) {
  std::vector<DeviceTensor> tensors;
  for (const auto& [address, shape, type] : places)
    tensors.push_back({type_named(type), shape, reinterpret_cast<void*>(address)});
  return tensors;
}

Places places_of(const std::vector<DeviceTensor>& tensors) {
  Places places;
  for (const DeviceTensor& tensor : tensors)
    places.emplace_back(reinterpret_cast<std::uintptr_t>(tensor.data), tensor.shape,
                        numpy_name_of(tensor.type));
  return places;
}

nb::list to_arrays(const std::vector<Tensor>& tensors) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(to_array(tensor));
  return arrays;
}

const std::vector<DeviceTensor>& on_device(const Buffers& buffers, bool outputs) {
  return outputs ? buffers.device_outputs() : buffers.device_inputs();
}

std::vector<Tensor> on_host(const Buffers& buffers, bool outputs) {
  std::vector<Tensor> tensors(on_device(buffers, outputs).size());
  for (std::size_t index = 0; index < tensors.size(); ++index)
    tensors[index] = outputs ? buffers.output(index) : buffers.input(index);
  return tensors;
}

void bind_buffers(nb::module_& module) {
  nb::class_<SharedBuffers>(module, "Buffers")
      .def(
          "__init__",
          [](SharedBuffers* self, const SharedEngine& owner,
             const std::optional<std::vector<Shape>>& shapes) {
            const Engine& engine = owner.shared();
            new (self) SharedBuffers(
                engine, without_gil([&] { return shapes ? Buffers(engine, *shapes) : Buffers(engine); }));
          },
          "engine"_a, "shapes"_a.none())
      .def("set_shapes",
           [](SharedBuffers& self, const std::vector<Shape>& shapes) {
             self.use([&](Buffers& buffers) { buffers.set_shapes(shapes); });
           })
      .def("set_batch",
           [](SharedBuffers& self, std::int64_t batch) {
             self.use([&](Buffers& buffers) { buffers.set_batch(batch); });
           })
      .def("on_host",
           [](SharedBuffers& self, bool outputs) {
             return to_arrays(self.use([&](Buffers& buffers) { return on_host(buffers, outputs); }));
           })
      .def("on_device", [](SharedBuffers& self, bool outputs) {
        return self.use([&](Buffers& buffers) { return places_of(on_device(buffers, outputs)); });
      });
}

nb::list run_arrays(SharedContext& self, const Places& places) {
  std::vector<Tensor> inputs;
  for (const DeviceTensor& input : tensors_at(places))
    inputs.push_back(Tensor::borrow(input.type, input.shape, input.data));
  return to_arrays(self.use([&](Context& context) { return context.run(inputs); }));
}

/// With no stream, it waits.
void run_buffers(SharedContext& self, SharedBuffers& memory, std::optional<std::uintptr_t> stream) {
  self.use([&](Context& context) {
    memory.locked([&](Buffers& buffers) {
      stream ? context.enqueue(buffers, reinterpret_cast<StreamHandle>(*stream)) : context.run(buffers);
    });
  });
}

std::vector<Shape> enqueue(SharedContext& self, const Places& inputs, const Places& outputs,
                           std::uintptr_t stream) {
  return self.use([&](Context& context) {
    return context.enqueue(tensors_at(inputs), tensors_at(outputs), reinterpret_cast<StreamHandle>(stream));
  });
}

}  // namespace

void bind_runtime(nb::module_& module) {
  bind_buffers(module);
  nb::class_<SharedContext>(module, "Context")
      .def("__init__",
           [](SharedContext* self, const SharedEngine& engine) {
             new (self) SharedContext(engine.shared(), Context(engine.shared()));
           })
      .def("run_arrays", run_arrays)
      .def("run_buffers", run_buffers, "buffers"_a, "stream"_a.none())
      .def("enqueue", enqueue)
      .def("wait", [](SharedContext& self) { self.use([](Context& context) { context.wait(); }); });
}

}  // namespace boxkiln::python
