#include "check/onnx_runtime.h"

#include <onnxruntime/core/session/onnxruntime_c_api.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>

#include "base/convert.h"
#include "base/files.h"
#include "base/optional_library.h"

namespace boxkiln {
namespace {

/// Every function used here is this old, so any library since ONNX Runtime 1.10 serves.
constexpr std::uint32_t kApiVersion = 10;

/// By DataType.
constexpr std::array kElementTypes{
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,  ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64};

SharedLibrary find_library() {
  const char* chosen = std::getenv("BOXKILN_ONNXRUNTIME");
  if (chosen != nullptr && *chosen != '\0') return {"the library that BOXKILN_ONNXRUNTIME names", {chosen}};
  return load_optional_library("ONNX Runtime", "libonnxruntime.so.1");
}

const OrtApiBase& api_base() {
  static const OrtApiBase* base = find_library().function<const OrtApiBase*()>("OrtGetApiBase")();
  return *base;
}

const OrtApi& api() {
  const OrtApi* found = api_base().GetApi(kApiVersion);
  if (found == nullptr) fail_system("ONNX Runtime {} is too old", api_base().GetVersionString());
  return *found;
}

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

void check(OrtStatus* status) {
  const Owned<OrtStatus> owned(status, api().ReleaseStatus);
  if (status != nullptr) fail_input("ONNX Runtime says: {}", api().GetErrorMessage(status));
}

/// Calls a function whose last argument receives a new object.
template <class Object, class Create, class... Arguments>
Owned<Object> create(void (*release)(Object*), Create make, Arguments... arguments) {
  Object* object = nullptr;
  check(make(arguments..., &object));
  return {object, release};
}

DataType element_of(const OrtTensorTypeAndShapeInfo* info) {
  ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  if (info != nullptr) check(api().GetTensorElementType(info, &element));
  const auto found = std::ranges::find(kElementTypes, element);
  if (found == kElementTypes.end())
    fail_unsupported("cannot compare tensors of ONNX type {}", static_cast<int>(element));
  return static_cast<DataType>(found - kElementTypes.begin());
}

OrtAllocator* allocator() {
  OrtAllocator* found = nullptr;
  check(api().GetAllocatorWithDefaultOptions(&found));
  return found;
}

/// Of an input or an output, by the function that gives it.
template <class GetName>
std::string port_name(GetName get, const OrtSession* session, std::size_t index) {
  char* text = nullptr;
  check(get(session, index, allocator(), &text));
  std::string name = text;
  check(api().AllocatorFree(allocator(), text));
  return name;
}

std::map<std::string, DataType> input_types(const OrtSession* session) {
  std::size_t count = 0;
  check(api().SessionGetInputCount(session, &count));
  std::map<std::string, DataType> types;
  for (std::size_t index = 0; index < count; ++index) {
    const std::string name = port_name(api().SessionGetInputName, session, index);
    const auto type = create(api().ReleaseTypeInfo, api().SessionGetInputTypeInfo, session, index);
    const OrtTensorTypeAndShapeInfo* info = nullptr;
    check(api().CastTypeInfoToTensorInfo(type.get(), &info));
    types[name] = element_of(info);
  }
  return types;
}

void* elements_of(OrtValue* value) {
  void* elements = nullptr;
  check(api().GetTensorMutableData(value, &elements));
  return elements;
}

Owned<OrtValue> to_value(const Tensor& tensor) {
  auto value = create(api().ReleaseValue, api().CreateTensorAsOrtValue, allocator(), tensor.shape().data(),
                      tensor.shape().size(), kElementTypes.at(static_cast<std::size_t>(tensor.type())));
  std::ranges::copy(tensor.bytes(), static_cast<std::byte*>(elements_of(value.get())));
  return value;
}

Tensor to_tensor(OrtValue* value) {
  const auto info = create(api().ReleaseTensorTypeAndShapeInfo, api().GetTensorTypeAndShape, value);
  std::size_t rank = 0;
  check(api().GetDimensionsCount(info.get(), &rank));
  Shape shape(rank);
  check(api().GetDimensions(info.get(), shape.data(), rank));
  const Tensor tensor = Tensor::borrow(element_of(info.get()), shape, elements_of(value)).clone();
  return is_floating(tensor.type()) ? convert(tensor, DataType::float32) : tensor;
}

std::vector<const char*> c_strings(const std::vector<std::string>& names) {
  std::vector<const char*> pointers;
  for (const std::string& name : names) pointers.push_back(name.c_str());
  return pointers;
}

/// Protobuf merges messages that follow one another, so these bytes add outputs to the file before them.
std::string further_outputs(const std::vector<std::string>& names) {
  enum Field { kName = 1, kGraph = 7, kOutput = 12 };
  const auto field = [](Field number, const std::string& contents) {
    std::string bytes{static_cast<char>(number << 3 | 2)};
    std::size_t length = contents.size();
    for (; length >= 128; length >>= 7) bytes += static_cast<char>(length | 128);
    return bytes + static_cast<char>(length) + contents;
  };
  std::string outputs;
  for (const std::string& name : names) outputs += field(kOutput, field(kName, name));
  return field(kGraph, outputs);
}

}  // namespace

struct OnnxRuntimeModel::Session {
  explicit Session(const std::string& plugin = "") {
    check(api().DisableTelemetryEvents(environment.get()));
    check(api().SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
    // Idle threads that spin would slow the engine, which runs next.
    check(api().AddSessionConfigEntry(options.get(), "session.intra_op.allow_spinning", "0"));
    if (plugin.empty()) return;
    // The library stays loaded, as its operators may be used until the process ends.
    void* library = nullptr;
    check(api().RegisterCustomOpsLibrary(options.get(), std::filesystem::absolute(plugin).c_str(), &library));
  }

  void load(const std::string& bytes) {
    session = create(api().ReleaseSession, api().CreateSessionFromArray, environment.get(), bytes.data(),
                     bytes.size(), options.get());
  }

  Owned<OrtEnv> environment = create(api().ReleaseEnv, api().CreateEnv, ORT_LOGGING_LEVEL_FATAL, "boxkiln");
  Owned<OrtSessionOptions> options = create(api().ReleaseSessionOptions, api().CreateSessionOptions);
  Owned<OrtSession> session{nullptr, api().ReleaseSession};
};

std::string onnx_runtime_version() {
  return api_base().GetVersionString();
}

OnnxRuntimeModel::OnnxRuntimeModel(const std::string& path, const std::string& plugin)
    : session_(std::make_unique<Session>(plugin)) {
  session_->session = create(api().ReleaseSession, api().CreateSession, session_->environment.get(),
                             path.c_str(), session_->options.get());
}

OnnxRuntimeModel::OnnxRuntimeModel(const std::string& path, const std::string& plugin,
                                   const std::vector<std::string>& inner)
    : session_(std::make_unique<Session>(plugin)) {
  check(api().AddSessionConfigEntry(session_->options.get(),
                                    "session.model_external_initializers_file_folder_path",
                                    std::filesystem::absolute(path).parent_path().c_str()));
  session_->load(read_file(path) + further_outputs(inner));
}

OnnxRuntimeModel::OnnxRuntimeModel(const OnnxBytes& model) : session_(std::make_unique<Session>()) {
  session_->load(model.bytes);
}

OnnxRuntimeModel::~OnnxRuntimeModel() = default;

std::vector<std::string> OnnxRuntimeModel::output_names() const {
  std::size_t count = 0;
  check(api().SessionGetOutputCount(session_->session.get(), &count));
  std::vector<std::string> names;
  for (std::size_t index = 0; index < count; ++index)
    names.push_back(port_name(api().SessionGetOutputName, session_->session.get(), index));
  return names;
}

std::vector<Tensor> OnnxRuntimeModel::run(const std::vector<std::string>& input_names, Tensors inputs,
                                          const std::vector<std::string>& output_names) const {
  const std::map<std::string, DataType> types = input_types(session_->session.get());
  std::vector<Owned<OrtValue>> owned;
  std::vector<const OrtValue*> arguments;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const auto declared = types.find(input_names[index]);
    owned.push_back(
        to_value(declared == types.end() ? inputs[index] : convert(inputs[index], declared->second)));
    arguments.push_back(owned.back().get());
  }
  std::vector<OrtValue*> results(output_names.size(), nullptr);
  check(api().Run(session_->session.get(), nullptr, c_strings(input_names).data(), arguments.data(),
                  arguments.size(), c_strings(output_names).data(), results.size(), results.data()));
  for (OrtValue* result : results) owned.emplace_back(result, api().ReleaseValue);
  std::vector<Tensor> outputs;
  for (OrtValue* result : results) outputs.push_back(to_tensor(result));
  return outputs;
}

}  // namespace boxkiln
