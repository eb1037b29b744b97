#include <gtest/gtest.h>

#include "check/class_map.h"
#include "check/evaluate.h"
#include "recipe/spec.h"
#include "support/errors.h"

namespace boxkiln {
namespace {

using Places = std::vector<int>;

/// -1 for a class that has no category.
Places places_of(const ModelClasses& model, const std::vector<Category>& categories,
                 const std::vector<int>& classes) {
  const ClassMap map(model, categories);
  Places places;
  for (const int id : classes) places.push_back(map.category_of(id).value_or(-1));
  return places;
}

ModelClasses label_set(const std::string& name) {
  RecipeSpec spec;
  use_label_set(spec, name);
  return {.labels = spec.labels, .label_set = name};
}

TEST(AveragePrecision, OnlyTheBestHundredOfAClassCount) {
  const auto ap_after = [](std::size_t misses, int their_class) {
    const Detection hit{0, "", 0.5F, {0, 0, 10, 10}};
    std::vector<Detection> found(misses, {their_class, "", 0.9F, {20, 20, 30, 30}});
    found.insert(found.begin(), hit);
    AveragePrecision precision;
    precision.add(std::vector{as_truth(hit)}, found);
    return precision.report().all.value_or(ApFigures{-1}).ap;
  };
  EXPECT_NEAR(ap_after(99, 0), 0.01, 1e-12);
  EXPECT_EQ(ap_after(100, 0), 0);
  EXPECT_EQ(ap_after(100, 1), 1);
}

TEST(AveragePrecision, WithNothingToFindThereIsNoFigure) {
  AveragePrecision precision;
  precision.add(std::vector<TrueBox>{{0, {0, 0, 9, 9}, 81, true}}, std::vector<Detection>{{0, "", 1, {}}});
  EXPECT_FALSE(precision.report().all);
}

TEST(ClassMap, BothOfCocosNumberingsAndVocsSpellingFindTheirCategories) {
  const std::vector<Category> categories{{1, "Dining_Table", 1}, {5, "airplane", 1}, {9, "person", 1}};
  EXPECT_EQ(places_of(label_set("coco80"), categories, {0, 1, 4, 60}), (Places{2, -1, 1, 0}));
  EXPECT_EQ(places_of(label_set("coco91"), categories, {0, 1, 5, 67}), (Places{-1, 2, 1, 0}));
  EXPECT_EQ(places_of(label_set("voc"), categories, {14, 0, 10}), (Places{2, 1, 0}));
}

TEST(ClassMap, ACategoryWithoutBoxesNeedsNoClassAndTakesNone) {
  const ModelClasses model{{"car"}};
  EXPECT_EQ(places_of(model, {{0, "car", 0}, {1, "car", 5}, {2, "bus", 0}}, {0}), Places{1});
  EXPECT_EQ(places_of(model, {{0, "car", 5}, {1, "car", 0}}, {0}), Places{0});
}

TEST(ClassMap, NamesThatLeaveDoubtAreRefused) {
  EXPECT_ERROR(places_of({{"car", "car"}}, {{1, "car", 1}}, {}), "classes 0, 1 are all called 'car'");
  EXPECT_ERROR(places_of({{"car"}}, {{1, "car", 1}, {2, "Car", 1}}, {}), "categories 1 and 2");
  EXPECT_ERROR(places_of(label_set("face"), {{1, "plate", 1}}, {}), "as assumed from set 'face'");
  EXPECT_EQ(places_of({{"a", "A"}}, {{1, "A", 1}, {2, "a", 1}}, {0, 1}), (Places{1, 0}));
}

TEST(ClassMap, ClassesWithoutNamesGoInTheOrderOfTheIds) {
  const std::vector<Category> categories{{1, "a", 1}, {4, "b", 1}};
  EXPECT_EQ(places_of({.count = 2}, categories, {0, 1}), (Places{0, 1}));
  EXPECT_EQ(places_of({{"LABEL_0", "LABEL_1"}}, categories, {0, 1}), (Places{0, 1}));
  EXPECT_ERROR(places_of({.count = 5}, categories, {}), "2 categories, but the model has 5 classes");
  EXPECT_ERROR(places_of({}, categories, {2}), "found class 2, but was taken to have only 2");
  EXPECT_EQ(ClassMap({}, categories).notices().size(), 1);
}

TEST(ClassMap, ABackgroundClassIsNoCategory) {
  const auto with = [](std::int64_t count) {
    return ModelClasses{.count = count, .begins_with_background = true};
  };
  const std::vector<Category> gapped{{1, "a", 1}, {4, "b", 1}};
  EXPECT_EQ(places_of(with(3), gapped, {0, 1, 2}), (Places{-1, 0, 1}));
  EXPECT_EQ(places_of(with(5), gapped, {0, 1, 2, 4}), (Places{-1, 0, -1, 1}));
  EXPECT_EQ(places_of(with(0), {{0, "a", 1}, {1, "b", 1}}, {1, 2}), (Places{0, 1}));
  EXPECT_EQ(places_of(with(0), {{0, "none", 0}, {1, "b", 1}}, {1}), Places{1});
  EXPECT_ERROR(places_of(with(2), gapped, {}), "1 classes besides the background");
  EXPECT_ERROR(places_of(with(0), gapped, {}), "neither its classes' names nor their number");
}

TEST(Scoring, ItsThresholdsReplaceTheRecipesButAddNoSuppression) {
  const auto select = [](const std::string& preset) {
    return spec_of(recipe_for_scoring(Recipe::load(preset))).select;
  };
  EXPECT_EQ(select("peoplenet").thresholds(), PerClass{0.01F});
  EXPECT_EQ(select("yolox").iou, 0.65F);
  EXPECT_FALSE(select("yolox").agnostic);
  EXPECT_EQ(select("rtdetr").nms, Selection::none);
}

}  // namespace
}  // namespace boxkiln
