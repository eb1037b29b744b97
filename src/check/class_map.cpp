#include "check/class_map.h"

#include <algorithm>

#include "base/fail.h"
#include "base/lower_case.h"

namespace boxkiln {
namespace {

constexpr std::string_view kAdvice =
    "give --labels a file that names the model's classes, in their order, as the annotations do";

/// Many models that were trained on COCO spell some classes as Pascal VOC does.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kSynonyms{{{"aeroplane", "airplane"},
                                                                                  {"hairdryer", "hairdrier"},
                                                                                  {"motorbike", "motorcycle"},
                                                                                  {"sofa", "couch"},
                                                                                  {"tvmonitor", "tv"}}};

std::string plain_name(const std::string& name) {
  std::string plain = lower_case(name);
  std::erase_if(plain, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  for (const auto& [other, usual] : kSynonyms) {
    if (plain == other) return std::string(usual);
  }
  return plain;
}

/// Frameworks make up such names as "0" and "LABEL_1" when they are given none.
bool has_names(const std::vector<std::string>& labels) {
  for (std::size_t index = 0; index < labels.size(); ++index) {
    const std::string name = plain_name(labels[index]);
    if (name != text("{}", index) && name != text("label{}", index) && name != text("class{}", index))
      return true;
  }
  return false;
}

bool names_no_object(const std::string& label) {
  const std::string name = plain_name(label);
  return name == "background" || name == "n/a" || name.starts_with("unused");
}

std::string first_few(std::span<const std::string> names) {
  constexpr std::size_t kFew = 4;
  return text("'{}'{}", join(names.first(std::min(names.size(), kFew)), "', '"),
              names.size() > kFew ? text(" and {} more", names.size() - kFew) : "");
}

/// The classes of that very name, or else those that differ only in spelling.
std::vector<std::int64_t> classes_called(const std::string& name, const std::vector<std::string>& labels,
                                         const std::multimap<std::string, std::int64_t>& by_plain_name) {
  std::vector<std::int64_t> same;
  std::vector<std::int64_t> alike;
  for (auto [entry, end] = by_plain_name.equal_range(plain_name(name)); entry != end; ++entry)
    (labels[entry->second] == name ? same : alike).push_back(entry->second);
  return same.empty() ? alike : same;
}

}  // namespace

ClassMap::ClassMap(const ModelClasses& model, std::span<const Category> categories)
    : classes_(model.labels.empty() ? model.count : std::ssize(model.labels)) {
  const auto is_a_label = [&](const Category& category) {
    return category.boxes == 0 || std::ranges::count(model.labels, category.name) > 0;
  };
  if (has_names(model.labels) || std::ranges::all_of(categories, is_a_label)) {
    pair_by_name(model, categories);
  } else {
    pair_by_number(model, categories);
  }
}

void ClassMap::pair_by_name(const ModelClasses& model, std::span<const Category> categories) {
  std::multimap<std::string, std::int64_t> by_plain_name;
  for (std::int64_t id = 0; id < classes_; ++id) by_plain_name.emplace(plain_name(model.labels[id]), id);
  std::vector<std::string> unknown;
  for (int place = 0; place < std::ssize(categories); ++place) {
    const Category& category = categories[place];
    const std::vector<std::int64_t> found = classes_called(category.name, model.labels, by_plain_name);
    if (found.empty() && category.boxes > 0) unknown.push_back(category.name);
    if (found.size() > 1 && category.boxes > 0)
      fail_input("the model's classes {} are all called '{}'; {}", join(found), category.name, kAdvice);
    if (found.size() != 1) continue;
    // Some tools list a parent of the same name, which has no boxes.
    const auto [entry, is_new] = categories_.emplace(found[0], place);
    if (is_new || category.boxes == 0) continue;
    if (const Category& other = categories[entry->second]; other.boxes > 0)
      fail_input("categories {} and {} are both called '{}'", other.id, category.id, category.name);
    entry->second = place;
  }
  if (!unknown.empty()) {
    fail_input(
        "the model has no class for {} of the annotated categories: {}. Its classes are {}{}; if that "
        "is wrong, {}",
        unknown.size(), first_few(unknown), first_few(model.labels),
        model.label_set.empty() ? "" : text(", as assumed from set '{}'", model.label_set), kAdvice);
  }
  std::vector<std::string> unscored;
  for (std::int64_t id = 0; id < classes_; ++id) {
    if (!categories_.contains(id) && !names_no_object(model.labels[id])) unscored.push_back(model.labels[id]);
  }
  if (!unscored.empty())
    notices_.push_back(text("it has no category for {}, so such boxes are left out", first_few(unscored)));
}

void ClassMap::pair_by_number(const ModelClasses& model, std::span<const Category> categories) {
  const Category& lowest = categories.front();
  const bool lists_background = lowest.id == 0 && lowest.boxes == 0;
  const int first = model.begins_with_background && !lists_background ? 1 : 0;
  const std::int64_t in_order = first + std::ssize(categories);
  // Frameworks with a background class often train on the ids themselves, gaps and all.
  const std::int64_t by_id =
      model.begins_with_background && lowest.id >= first ? categories.back().id + 1 : in_order;
  if (classes_ == 0 && by_id != in_order)
    fail_input("the model shows neither its classes' names nor their number; {}", kAdvice);
  if (classes_ == 0) classes_ = in_order;
  if (classes_ != in_order && classes_ != by_id) {
    fail_input("it has {} categories, but the model has {} classes{}, without names; {}", categories.size(),
               classes_ - first, first == 1 ? " besides the background" : "", kAdvice);
  }
  for (int place = 0; place < std::ssize(categories); ++place)
    categories_[classes_ == in_order ? first + place : categories[place].id] = place;
  notices_.push_back(text(
      "the model's classes have no names, so they are taken to be its categories {}, with class {} as "
      "'{}'; see --labels",
      classes_ == in_order ? "in the order of their ids" : "by id", categories_.begin()->first, lowest.name));
}

std::optional<int> ClassMap::category_of(int class_id) const {
  if (class_id >= classes_) {
    fail_input("the model found class {}, but was taken to have only {} classes; {}", class_id, classes_,
               kAdvice);
  }
  const auto found = categories_.find(class_id);
  return found != categories_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace boxkiln
