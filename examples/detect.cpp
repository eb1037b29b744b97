#include <boxkiln/boxkiln.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: detect_example MODEL PHOTO RESULT.png");
  const boxkiln::Engine engine = boxkiln::open_model(argv[1], {.precision = boxkiln::Precision::fp16});
  boxkiln::Detector detector(engine);
  const boxkiln::Image photo = boxkiln::read_image(argv[2]);
  const std::vector<boxkiln::Detection> detections = detector.detect(photo);
  for (const boxkiln::Detection& found : detections) std::cout << found.label << ' ' << found.score << '\n';
  boxkiln::write_image(argv[3], boxkiln::draw_detections(photo, detections));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
