#pragma once

#include "detect/pipeline/item.h"
#include "detect/results/checkpoint.h"

namespace boxkiln::stream {

/// Takes the results of pictures and frames to one output.
class Writer {
 public:
  virtual ~Writer() = default;
  /// All the work that needs no order. It is called on many threads at once.
  virtual std::string prepare(const Item& item) const = 0;
  /// In order, with what `prepare` gave.
  virtual void write(const Item& /*item*/, std::string_view /*prepared*/) {}
  virtual void flush() {}
  /// Ends the output, whether or not the run was cut short. A resumed run takes that off again.
  virtual void finish() {}
};

std::unique_ptr<Writer> make_json_lines_writer(OutputFile& file);
std::unique_ptr<Writer> make_csv_writer(OutputFile& file);
std::unique_ptr<Writer> make_yolo_writer();
/// The list of pictures waits in a file of its own until the end. Ids are the checkpoint's counts, which must
/// be raised after each `write`.
std::unique_ptr<Writer> make_coco_writer(OutputFile& file, OutputFile& pictures, Checkpoint& checkpoint,
                                         std::vector<std::string> labels);

}  // namespace boxkiln::stream
