#include "translation.h"

namespace boxkiln::cli {
namespace {

class Compat final : public Command {
 public:
  bool take_words(const Words& words) override {
    words_ = words;
    return true;
  }

  std::vector<CommandEntry> forms() const override {
    std::vector<CommandEntry> forms;
    for (const auto make :
         {uff_form, onnx_form, peoplenet_form, mmdet_form, tlt_converter_form, trtexec_form})
      forms.push_back(make());
    return forms;
  }

  ExitStatus run() override {
    const std::vector<CommandEntry> commands = forms();
    Command* form = parse_command_line(words_, commands, "boxkiln compat");
    return form != nullptr ? form->run() : kSuccess;
  }

 private:
  Words words_;
};

}  // namespace

CommandEntry compat_command() {
  return {"compat", "Take the flags of TensorRT's tools and scripts", std::make_unique<Compat>()};
}

}  // namespace boxkiln::cli
