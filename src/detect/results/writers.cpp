#include "detect/results/writers.h"

#include <algorithm>

#include "detect/results/formats.h"

namespace boxkiln::stream {
namespace {

class LineWriter final : public Writer {
 public:
  using Formatter = std::string (*)(const Item&);

  LineWriter(OutputFile& file, Formatter format) : file_(file), format_(format) {}
  std::string prepare(const Item& item) const override { return format_(item); }
  void write(const Item& /*item*/, std::string_view prepared) override { file_.append(prepared); }

 private:
  OutputFile& file_;
  Formatter format_;
};

class YoloWriter final : public Writer {
 public:
  std::string prepare(const Item& item) const override {
    const std::string& path = item.input->labels_path;
    replace_file(item.kind == Item::Kind::frame ? text("{}/{:06}.txt", path, item.frame) : path,
                 yolo_lines(item));
    return {};
  }
};

std::string_view take_line(std::string_view& lines) {
  const std::string_view line = lines.substr(0, lines.find('\n'));
  lines.remove_prefix(line.size() + 1);
  return line;
}

class CocoWriter final : public Writer {
 public:
  CocoWriter(OutputFile& file, OutputFile& pictures, Checkpoint& checkpoint, std::vector<std::string> labels)
      : file_(file), pictures_(pictures), checkpoint_(checkpoint), labels_(std::move(labels)) {
    if (file_.is_empty())
      file_.append(R"({"info":{"description":"Model-labelled by Boxkiln"},"annotations":[)");
  }

  std::string prepare(const Item& item) const override { return coco_lines(item); }

  void write(const Item& item, std::string_view prepared) override {
    const std::int64_t picture = checkpoint_.results + 1;
    begin_entry(pictures_, picture);
    pictures_.append(take_line(prepared));
    const std::string belonging = text("\"image_id\":{},", picture);
    std::int64_t box = checkpoint_.boxes;
    for (const Detection& detection : item.detections) {
      checkpoint_.classes.try_emplace(detection.class_id, detection.label);
      begin_entry(file_, ++box);
      file_.append(belonging);
      file_.append(take_line(prepared));
    }
  }

  void finish() override {
    file_.append("\n],\"images\":[");
    file_.append(pictures_);
    std::vector<std::string> entries;
    for (const auto& [id, name] : categories())
      entries.push_back(text(R"({{"id":{},"name":{}}})", id, json_string(name)));
    file_.append(text("\n],\"categories\":[\n{}\n]}}\n", join(entries, ",\n")));
  }

 private:
  static void begin_entry(OutputFile& file, std::int64_t id) {
    file.append(id == 1 ? "\n{\"id\":" : ",\n{\"id\":");
    file.append(std::to_string(id));
    file.append(",");
  }

  /// A recipe's labels go unused if they are only a default, and do not fit the model.
  std::map<int, std::string> categories() const {
    std::map<int, std::string> all = checkpoint_.classes;
    const auto goes_by_number = [&](const std::pair<const int, std::string>& used) {
      const auto& [id, name] = used;
      return id < std::ssize(labels_) && name != labels_[id] && name == std::to_string(id);
    };
    if (std::ranges::any_of(all, goes_by_number)) return all;
    for (int id = 0; id < std::ssize(labels_); ++id) all.try_emplace(id, labels_[id]);
    return all;
  }

  OutputFile& file_;
  OutputFile& pictures_;
  Checkpoint& checkpoint_;
  std::vector<std::string> labels_;
};

}  // namespace

std::unique_ptr<Writer> make_json_lines_writer(OutputFile& file) {
  return std::make_unique<LineWriter>(file, json_line);
}

std::unique_ptr<Writer> make_csv_writer(OutputFile& file) {
  if (file.is_empty()) file.append(kCsvHeading);
  return std::make_unique<LineWriter>(file, csv_lines);
}

std::unique_ptr<Writer> make_yolo_writer() {
  return std::make_unique<YoloWriter>();
}

std::unique_ptr<Writer> make_coco_writer(OutputFile& file, OutputFile& pictures, Checkpoint& checkpoint,
                                         std::vector<std::string> labels) {
  return std::make_unique<CocoWriter>(file, pictures, checkpoint, std::move(labels));
}

}  // namespace boxkiln::stream
