#pragma once

#include "../model_options.h"

// What the forms of `boxkiln compat` share. Each turns another tool's flags into native command lines.
namespace boxkiln::cli {

CommandEntry uff_form();
CommandEntry onnx_form();
CommandEntry peoplenet_form();
CommandEntry mmdet_form();
CommandEntry tlt_converter_form();
CommandEntry trtexec_form();

Words operator+(Words first, const Words& second);
/// As it would be typed in a shell.
std::string as_typed(const Words& words);

void print_equivalent(const Words& native);
/// Prints a native command line, and runs it.
ExitStatus run_native(const Words& native);
/// What a native command would make of MODEL and its options.
ModelOptions parse_model(const Words& words);
/// Whether the recipe suits the network's inputs and outputs. Nothing is compiled.
bool recipe_fits(const ModelOptions& model, const Recipe& recipe);

/// Whether a model was quantised elsewhere, or an engine calibrated.
bool has_own_scales(const ModelOptions& model);
/// The native options for int8 with a TensorRT calibration cache, or with the model's own scales if `cache`
/// is empty. Where there are none, the error asks for the other tool's `cache_flag`.
Words int8_options(const ModelOptions& model, const std::string& cache, std::string_view cache_flag);

/// Takes "32" or "16", for "fp32" or "fp16".
Arguments::Take store_precision_bits(std::string& precision);
/// Checks that the value is a batch size.
Arguments::Take store_batch(std::string& batch);

/// A form that also takes the native options that say where and with what to run.
class Translation : public Command {
 public:
  void declare(Arguments& arguments) final;
  ExitStatus run() final;

 protected:
  virtual void declare_own(Arguments& arguments) = 0;
  virtual ExitStatus translate() = 0;

  /// For every native command.
  const Words& common() const { return common_; }
  /// `model` is MODEL and its options.
  ExitStatus build(const Words& model, const std::string& engine) const;
  /// The same, but a model that cannot take the options in `batched` is built with `instead`, and a warning.
  ExitStatus build_with_batch(const Words& model, const Words& batched, const Words& instead,
                              const std::string& engine) const;

 private:
  Words common_;
  bool chose_device_ = false;
  bool force_ = false;
};

}  // namespace boxkiln::cli
