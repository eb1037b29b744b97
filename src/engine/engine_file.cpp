#include "engine/engine_file.h"

#include <algorithm>
#include <array>

#include "base/files.h"
#include "engine/container.h"
#include "engine/graph_codec.h"
#include "engine/scale_codec.h"

namespace boxkiln {
namespace {

constexpr std::string_view kInfo = "INFO";
constexpr std::string_view kGraph = "GRPH";
constexpr std::string_view kWeights = "WGHT";
constexpr std::string_view kPlan = "PLAN";
constexpr std::string_view kKept = "KEPT";
constexpr std::string_view kNotes = "NOTE";
constexpr std::string_view kScales = "INT8";
constexpr std::string_view kGate = "GATE";
constexpr std::array kKnownTags{kInfo, kGraph, kWeights, kPlan, kKept, kNotes, kScales, kGate};

/// There must already be a range for each input.
void info_fields(EngineContents& contents, FieldVisitor& visit) {
  visit("source_path", contents.source_path);
  visit("source_hash", contents.source_hash);
  visit("built_by", contents.built_by);
  EngineSettings& settings = contents.settings;
  visit("precision", settings.precision);
  visit("workspace_bytes", settings.workspace_bytes);
  visit("recipe", settings.recipe);
  visit("tactics", settings.tactics);
  for (std::size_t input = 0; input < settings.ranges.size(); ++input) {
    visit(text("shape.{}", input), settings.ranges[input].tuned);
    visit(text("min_shape.{}", input), settings.ranges[input].min);
    visit(text("max_shape.{}", input), settings.ranges[input].max);
  }
}

void check_settings(const EngineSettings& settings) {
  if (settings.precision < Precision::fp32 || settings.precision > Precision::int8) {
    fail_unsupported("precision {} needs a newer Boxkiln", static_cast<int>(settings.precision));
  }
  if (settings.tactics < Tactics::all || settings.tactics > Tactics::own) {
    fail_unsupported("choice of tactics {} needs a newer Boxkiln", static_cast<int>(settings.tactics));
  }
  const auto is_sound = [](const ShapeRange& range) {
    return range.min.size() == range.max.size() && range.contains(range.tuned);
  };
  const bool has_stray_scales = settings.precision != Precision::int8 && !settings.scales.layers.empty();
  if (settings.workspace_bytes < 0 || !std::ranges::all_of(settings.ranges, is_sound) || has_stray_scales) {
    fail_input("the engine is malformed: its build options are impossible");
  }
}

void write_entries(ByteWriter& out, const std::map<std::string, std::string>& entries) {
  out.count(entries.size());
  for (const auto& [key, entry] : entries) {
    out.string(key);
    out.string(entry);
  }
}

std::map<std::string, std::string> read_entries(ByteReader in) {
  std::map<std::string, std::string> entries;
  for (std::size_t left = in.count(); left > 0; --left) {
    const std::string key(in.string());
    entries[key] = in.string();
  }
  return entries;
}

std::string encode_plan(const StoredPlan& plan) {
  ByteWriter out;
  out.string(plan.key);
  out.string(plan.device);
  write_entries(out, plan.entries);
  return out.take();
}

StoredPlan decode_plan(std::string_view bytes) {
  ByteReader in(bytes);
  return {std::string(in.string()), std::string(in.string()), read_entries(in)};
}

std::string encode_kept(const KeptTensors& kept) {
  ByteWriter out;
  for (const auto* names : {&kept.pinned, &kept.measured}) {
    out.count(names->size());
    for (const std::string& name : *names) out.string(name);
  }
  return out.take();
}

KeptTensors decode_kept(std::string_view bytes) {
  ByteReader in(bytes);
  KeptTensors kept;
  for (auto* names : {&kept.pinned, &kept.measured}) {
    for (std::size_t left = in.count(); left > 0; --left) names->emplace(in.string());
  }
  return kept;
}

std::string_view bytes_of(const std::vector<FileSection>& sections, std::string_view tag) {
  const auto found = std::ranges::find(sections, tag, &FileSection::tag);
  if (found == sections.end()) fail_input("the engine is malformed: it has no {} section", tag);
  return found->bytes;
}

}  // namespace

std::string encode_engine(const EngineContents& contents) {
  ByteWriter info;
  ByteWriter graph;
  ByteWriter weights;
  EngineContents header{{}, contents.source_path, contents.source_hash, contents.built_by, contents.settings};
  write_fields(info, weights, [&](FieldVisitor& visit) { info_fields(header, visit); });
  write_graph(graph, weights, contents.graph);
  std::vector<std::string> plans;
  for (const StoredPlan& plan : contents.plans) plans.push_back(encode_plan(plan));

  std::vector<FileSection> sections{
      {kInfo, true, info.bytes()}, {kGraph, true, graph.bytes()}, {kWeights, true, weights.bytes()}};
  const std::string kept = encode_kept(contents.settings.kept);
  if (contents.settings.kept != KeptTensors{}) sections.push_back({kKept, true, kept});
  const std::string scales = encode_scales(contents.settings.scales);
  if (!contents.settings.scales.layers.empty()) sections.push_back({kScales, true, scales});
  const std::string gate = contents.gate ? encode_gate(*contents.gate) : "";
  if (contents.gate) sections.push_back({kGate, false, gate});
  for (const std::string& plan : plans) sections.push_back({kPlan, false, plan});
  ByteWriter notes;
  write_entries(notes, contents.notes);
  if (!contents.notes.empty()) sections.push_back({kNotes, false, notes.bytes()});
  return pack_sections(sections);
}

EngineContents decode_engine(std::string file) {
  const auto owner = std::make_shared<const std::string>(std::move(file));
  const std::vector<FileSection> sections = unpack_sections(*owner);
  EngineContents contents;
  for (const FileSection& section : sections) {
    if (section.tag == kPlan) contents.plans.push_back(decode_plan(section.bytes));
    if (section.tag == kNotes) contents.notes = read_entries(ByteReader(section.bytes));
    if (section.tag == kKept) contents.settings.kept = decode_kept(section.bytes);
    if (section.tag == kScales) contents.settings.scales = decode_scales(section.bytes);
    if (section.tag == kGate) contents.gate = decode_gate(section.bytes);
    if (section.essential && std::ranges::find(kKnownTags, section.tag) == kKnownTags.end()) {
      fail_unsupported("section {} needs a newer Boxkiln", section.tag);
    }
  }
  const StoredWeights weights{bytes_of(sections, kWeights), owner};
  ByteReader graph(bytes_of(sections, kGraph));
  contents.graph = read_graph(graph, weights);
  contents.settings.ranges.resize(contents.graph.inputs.size());
  ByteReader info(bytes_of(sections, kInfo));
  read_fields(info, weights, [&](FieldVisitor& visit) { info_fields(contents, visit); });
  check_settings(contents.settings);
  return contents;
}

EngineContents read_engine(const std::string& path) {
  std::string file = read_file(path);
  return with_subject(path, [&] { return decode_engine(std::move(file)); });
}

}  // namespace boxkiln
