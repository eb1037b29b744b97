#include "backend/cuda/runtime/compiler.h"

#include <nvrtc.h>

#include <array>

#include "backend/cuda/runtime/api_table.h"
#include "base/embedded_file.h"
#include "base/fail.h"

namespace boxkiln {
std::span<const EmbeddedFile> cuda_kernel_files();
}

namespace boxkiln::cuda {
namespace {

struct Nvrtc {
  SharedLibrary library = with_subject(
      "no stored plan has its kernel for this GPU, Boxkiln, shape and recipe, so it must be compiled",
      [] { return load_optional_library("NVRTC", "libnvrtc.so.13"); });
  BOXKILN_API(nvrtcCreateProgram);
  BOXKILN_API(nvrtcDestroyProgram);
  BOXKILN_API(nvrtcCompileProgram);
  BOXKILN_API(nvrtcGetErrorString);
  BOXKILN_API(nvrtcGetProgramLogSize);
  BOXKILN_API(nvrtcGetProgramLog);
  BOXKILN_API(nvrtcGetCUBINSize);
  BOXKILN_API(nvrtcGetCUBIN);
};

}  // namespace

std::string compile_kernel(const std::string& source, const Target& target) {
  static const Nvrtc nvrtc;
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const EmbeddedFile& file : cuda_kernel_files()) {
    names.push_back(file.name.data());
    contents.push_back(file.contents.data());
  }
  nvrtcProgram program = nullptr;
  nvrtcResult result = nvrtc.nvrtcCreateProgram(&program, source.c_str(), "step.cu", names.size(),
                                                contents.data(), names.data());
  if (result != NVRTC_SUCCESS) fail_system("NVRTC: {}", nvrtc.nvrtcGetErrorString(result));
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.nvrtcDestroyProgram)> owner(&program,
                                                                                 nvrtc.nvrtcDestroyProgram);

  const std::string architecture = text("-arch=sm_{}{}", target.architecture, target.has_wgmma() ? "a" : "");
  const std::array options{architecture.c_str(), "-std=c++17", "-default-device", "-w"};
  result = nvrtc.nvrtcCompileProgram(program, options.size(), options.data());
  const bool compiled = result == NVRTC_SUCCESS;
  std::size_t size = 0;
  (compiled ? nvrtc.nvrtcGetCUBINSize : nvrtc.nvrtcGetProgramLogSize)(program, &size);
  std::string output(size, '\0');
  (compiled ? nvrtc.nvrtcGetCUBIN : nvrtc.nvrtcGetProgramLog)(program, output.data());
  if (!compiled) fail_system("NVRTC: {}\n{}", nvrtc.nvrtcGetErrorString(result), output.c_str());
  return output;
}

}  // namespace boxkiln::cuda
