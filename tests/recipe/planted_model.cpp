#include "recipe/planted_model.h"

#include "base/convert.h"
#include "boxkiln/build.h"
#include "boxkiln/image.h"

namespace boxkiln::testing {
namespace {

/// A field of protobuf's wire format that holds bytes.
std::string field(int number, const std::string& contents) {
  std::string bytes(1, static_cast<char>(number << 3 | 2));
  std::size_t size = contents.size();
  for (; size >= 0x80; size >>= 7) bytes += static_cast<char>(size | 0x80);
  return bytes + static_cast<char>(size) + contents;
}

}  // namespace

PlantedModel::PlantedModel(const Shape& picture, DataType element) {
  onnx.input("picture", picture, element)
      .constant("all", integer_list({-1}))
      .constant("first", integer_list({0}))
      .constant("nought", make_tensor<float>({}, {0}))
      .node("Cast", {"picture"}, {"floats"}, {{"to", 1}})
      .node("Reshape", {"floats", "all"}, {"pixels"})
      .node("Gather", {"pixels", "first"}, {"pixel"})
      .node("Mul", {"pixel", "nought"}, {"zero"});
}

PlantedModel& PlantedModel::tensor(const std::string& name, const Shape& shape, const Values& values,
                                   float elsewhere) {
  std::vector<float> all(element_count(shape), elsewhere);
  for (const auto& [place, list] : values) std::ranges::copy(list, all.begin() + place);
  onnx.constant(name + "/values", make_tensor(shape, all)).node("Add", {name + "/values", "zero"}, {name});
  return *this;
}

PlantedModel& PlantedModel::output(const std::string& name, const Shape& shape, const Values& values,
                                   float elsewhere) {
  tensor(name, shape, values, elsewhere).onnx.output(name);
  return *this;
}

PlantedModel& PlantedModel::integer_output(const std::string& name, const Shape& shape,
                                           const Values& values) {
  tensor(name + "/floats", shape, values)
      .onnx.node("Cast", {name + "/floats"}, {name}, {{"to", 7}})
      .output(name, DataType::int64);
  return *this;
}

PlantedModel& PlantedModel::metadata(const std::string& key, const std::string& value) {
  constexpr int kMetadata = 14;
  metadata_ += field(kMetadata, field(1, key) + field(2, value));
  return *this;
}

Engine Recognising::open(const PlantedModel& model, const std::string& device) {
  notices.clear();
  return open_model(write("m.onnx", model.bytes()), {}, on(device));
}

std::vector<Detection> Recognising::detect(const PlantedModel& model, int width, int height,
                                           const std::string& device) {
  return Detector(open(model, device)).detect(Image(width, height));
}

void expect_one(const std::vector<Detection>& found, const std::string& label, float score, const Box& box) {
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].label, label);
  EXPECT_NEAR(found[0].score, score, 1e-3);
  EXPECT_GT(intersection_over_union(found[0].box, box), 0.999)
      << found[0].box.x1 << " " << found[0].box.y1 << " " << found[0].box.x2 << " " << found[0].box.y2;
}

}  // namespace boxkiln::testing
