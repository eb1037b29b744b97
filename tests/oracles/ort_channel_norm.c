// The example plugin's ChannelNorm as a custom operator of ONNX Runtime, for four axes. It ignores epsilon,
// so that a test can make the two disagree.
#include <math.h>
#include <onnxruntime/core/session/onnxruntime_c_api.h>

enum { kApiVersion = 10, kRank = 4 };

static const OrtApi* api;

static void expect_success(OrtStatus* status) {
  if (status) abort();
}

static const float* input(OrtKernelContext* context, size_t index, int64_t* shape, size_t rank) {
  const OrtValue* value = NULL;
  OrtTensorTypeAndShapeInfo* info = NULL;
  void* data = NULL;
  expect_success(api->KernelContext_GetInput(context, index, &value));
  expect_success(api->GetTensorTypeAndShape(value, &info));
  expect_success(api->GetDimensions(info, shape, rank));
  api->ReleaseTensorTypeAndShapeInfo(info);
  expect_success(api->GetTensorMutableData((OrtValue*)value, &data));
  return data;
}

static void compute(void* kernel, OrtKernelContext* context) {
  int64_t shape[kRank];
  int64_t channels = 0;
  const float* x = input(context, 0, shape, kRank);
  const float* scales = input(context, 1, &channels, 1);
  OrtValue* output = NULL;
  float* y = NULL;
  expect_success(api->KernelContext_GetOutput(context, 0, shape, kRank, &output));
  expect_success(api->GetTensorMutableData(output, (void**)&y));
  const int64_t pixels = shape[2] * shape[3];
  for (int64_t at = 0; at < shape[0] * channels * pixels; ++at) {
    const int64_t channel = at / pixels % channels;
    double squares = 0;
    for (int64_t other = 0; other < channels; ++other) squares += pow(x[at + (other - channel) * pixels], 2);
    y[at] = (float)(scales[channel] * x[at] / sqrt(squares));
  }
}

static void* create(const OrtCustomOp* op, const OrtApi* ort, const OrtKernelInfo* info) {
  return (void*)op;
}
static void destroy(void* kernel) {}
static const char* name(const OrtCustomOp* op) {
  return "ChannelNorm";
}
static const char* any_provider(const OrtCustomOp* op) {
  return NULL;
}
static size_t one(const OrtCustomOp* op) {
  return 1;
}
static size_t two(const OrtCustomOp* op) {
  return 2;
}

static ONNXTensorElementDataType floats(const OrtCustomOp* op, size_t index) {
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp* op, size_t index) {
  return INPUT_OUTPUT_REQUIRED;
}

__attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                    const OrtApiBase* base) {
  static const OrtCustomOp op = {.version = kApiVersion,
                                 .CreateKernel = create,
                                 .GetName = name,
                                 .GetExecutionProviderType = any_provider,
                                 .GetInputType = floats,
                                 .GetInputTypeCount = two,
                                 .GetOutputType = floats,
                                 .GetOutputTypeCount = one,
                                 .KernelCompute = compute,
                                 .KernelDestroy = destroy,
                                 .GetInputCharacteristic = required,
                                 .GetOutputCharacteristic = required};
  api = base->GetApi(kApiVersion);
  OrtCustomOpDomain* domain = NULL;
  expect_success(api->CreateCustomOpDomain("example", &domain));
  expect_success(api->CustomOpDomain_Add(domain, &op));
  return api->AddCustomOpDomain(options, domain);
}
