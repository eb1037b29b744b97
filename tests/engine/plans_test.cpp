#include <filesystem>

#include "base/files.h"
#include "build/source.h"
#include "engine/engine_state.h"
#include "engine/fake_backend.h"
#include "engine/plan_cache.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

namespace fs = std::filesystem;

class Plans : public EngineFixture {
 protected:
  void SetUp() override {
    ModelSource source = read_source(write("small.onnx", small_model({1, 3, -1, -1})), {});
    apply_options(source, {.shapes = {{"", {1, 3, 8, 8}}}});
    bare = source.contents;
  }

  /// Opens the contents on a fresh device, and runs them once.
  Engine open(const EngineContents& contents, const std::string& plan_key = "fake 1",
              bool ignore_plans = false) {
    backend = std::make_shared<FakeBackend>(plan_key);
    notices.clear();
    LoadOptions options = on("fake");
    options.ignore_plans = ignore_plans;
    Engine engine(std::make_shared<EngineState>("small.engine", EngineState::Origin::engine_file,
                                                decode_engine(encode_engine(contents)), backend, options));
    run(engine, 8);
    return engine;
  }

  static void run(const Engine& engine, int size) {
    const std::vector inputs{wavy_tensor({1, 3, size, size}, 0)};
    EXPECT_TRUE(all_near(Context(engine).run(inputs), small_model_outputs(inputs[0]), 1e-5F));
  }

  /// With a stored plan, and nothing in the cache.
  EngineContents planned() {
    EngineContents contents = open(bare).state().contents_with_plan();
    fs::remove_all(scratch / "cache");
    return contents;
  }

  EngineContents bare;
  std::shared_ptr<FakeBackend> backend;
};

TEST_F(Plans, AStoredPlanNeedsNoPlanningAndNeverEntersTheCache) {
  open(planned());
  EXPECT_EQ(backend->plannings, 0);
  EXPECT_EQ(notices, "");
  EXPECT_FALSE(fs::exists(scratch / "cache"));
}

TEST_F(Plans, WithNoneThatFitsItPlansAgainSaysSoAndCachesTheResult) {
  const EngineContents contents = planned();
  open(contents, "fake 2");
  EXPECT_EQ(backend->plannings, 1);
  EXPECT_TRUE(heard("small.engine: no stored plan fits"));
  open(contents, "fake 2");
  EXPECT_EQ(backend->plannings, 0);
  open(contents, "fake 3");
  EXPECT_EQ(backend->plannings, 1);
}

TEST_F(Plans, AStoredEntryThatNoLongerServesIsReplacedOnce) {
  EngineContents contents = planned();
  contents.plans.at(0).entries.begin()->second = FakeBackend::kStaleTactic;
  open(contents);
  EXPECT_EQ(backend->plannings, 1);
  EXPECT_TRUE(heard("planning the rest again"));
  open(contents);
  EXPECT_EQ(backend->plannings, 0);
}

TEST_F(Plans, StoredOnesCanBeIgnored) {
  open(planned(), "fake 1", true);
  EXPECT_EQ(backend->plannings, 1);
}

TEST_F(Plans, WhatCameFromTheCacheIsStoredToo) {
  open(bare);
  const EngineContents contents = open(bare).state().contents_with_plan();
  EXPECT_EQ(backend->plannings, 0);
  EXPECT_EQ(contents.plans.at(0).entries.size(), 1);
}

TEST_F(Plans, ANewPlanReplacesThatCardsOldOneOnly) {
  EngineContents contents = planned();
  contents.plans.push_back({"elsewhere", "Another card", {}});
  const std::vector<StoredPlan> plans = open(contents, "fake 2").state().contents_with_plan().plans;
  ASSERT_EQ(plans.size(), 2);
  EXPECT_EQ(plans[0].key, "elsewhere");
  EXPECT_EQ(plans[1].key, "fake 2");
}

TEST_F(Plans, ADamagedCacheIsMended) {
  open(bare);
  for (const std::string& damage : {std::string(), std::string(44, 'x')}) {
    for (const auto& entry : fs::recursive_directory_iterator(scratch / "cache")) {
      if (entry.is_regular_file()) write_file(entry.path(), damage);
    }
    open(bare);
    EXPECT_EQ(backend->plannings, 1);
  }
  open(bare);
  EXPECT_EQ(backend->plannings, 0);
}

TEST_F(Plans, TheCacheDropsWhatWasUsedLongestAgo) {
  const auto days_ago = [](int days) { return fs::file_time_type::clock::now() - std::chrono::days(days); };
  open(bare);
  fs::last_write_time(*fs::directory_iterator(scratch / "cache/plans"), days_ago(3));
  for (const int age : {1, 2}) {
    const std::string path = write("cache/plans/" + std::to_string(age), "");
    fs::resize_file(path, kMostPlanCacheBytes / 2);
    fs::last_write_time(path, days_ago(age));
  }
  open(bare);
  open(bare, "fake 2");
  EXPECT_TRUE(fs::exists(scratch / "cache/plans/1"));
  EXPECT_FALSE(fs::exists(scratch / "cache/plans/2"));
  open(bare);
  EXPECT_EQ(backend->plannings, 0);
}

TEST_F(Plans, AnUnwritableCacheIsOnlyANotice) {
  write("cache", "a file where the folder should be");
  EXPECT_EQ(open(bare).state().contents_with_plan().plans.at(0).entries.size(), 1);
  EXPECT_TRUE(heard("will not be cached"));
}

TEST_F(Plans, OtherShapesAreUntunedAndKeptInABoundedCache) {
  const Engine engine = open(bare);
  run(engine, 5);
  run(engine, 5);
  run(engine, 8);
  EXPECT_EQ(backend->tuned, (std::vector{true, false}));
  const std::weak_ptr<const Program> oldest = backend->last_program;
  for (int size = 9; size < 21; ++size) run(engine, size);
  EXPECT_TRUE(oldest.expired());
  EXPECT_EQ(engine.state().contents_with_plan().plans.at(0).entries.size(), 1);
}

}  // namespace
}  // namespace boxkiln::testing
