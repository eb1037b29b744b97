#pragma once

#include <map>

#include "boxkiln/detector.h"
#include "support/onnx_writer.h"
#include "support/small_model.h"

namespace boxkiln::testing {

/// Writes an ONNX model whose outputs are the same for any picture.
class PlantedModel {
 public:
  /// Values for some places of a tensor, counted row-major.
  using Values = std::map<std::int64_t, std::vector<float>>;

  explicit PlantedModel(const Shape& picture, DataType element = DataType::float32);

  /// A tensor that depends on the picture, so that nothing folds it away. Each list runs on from its place.
  PlantedModel& tensor(const std::string& name, const Shape& shape, const Values& values = {},
                       float elsewhere = 0);
  /// The same as an output.
  PlantedModel& output(const std::string& name, const Shape& shape, const Values& values = {},
                       float elsewhere = 0);
  PlantedModel& integer_output(const std::string& name, const Shape& shape, const Values& values = {});
  PlantedModel& metadata(const std::string& key, const std::string& value);
  std::string bytes() const { return onnx.bytes() + metadata_; }

  OnnxWriter onnx;  ///< The picture is "picture".

 private:
  std::string metadata_;
};

/// A fixture that detects with no recipe.
class Recognising : public EngineFixture {
 protected:
  Engine open(const PlantedModel& model, const std::string& device = "cpu");
  std::vector<Detection> detect(const PlantedModel& model, int width, int height,
                                const std::string& device = "cpu");
};

void expect_one(const std::vector<Detection>& found, const std::string& label, float score, const Box& box);

}  // namespace boxkiln::testing
