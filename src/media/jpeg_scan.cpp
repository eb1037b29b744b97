#include "media/jpeg_scan.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

// It needs <cstdio> before it.
#include <jpeglib.h>

namespace boxkiln {
namespace {

constexpr int kLongestCode = 16;
constexpr int kPeekedBits = 11;
/// How far these advance in a block of 64 coefficients. Both leave it, and nothing else gets as far as the
/// first.
constexpr int kEndOfBlock = 192;
constexpr int kNoSuchCode = 80;
/// More than the longest block, so that the end need only be looked for between blocks.
constexpr std::size_t kPaddingBytes = 320;

/// One or more codes, with the bits of their values.
struct Step {
  std::uint8_t bits = 0;
  std::uint8_t advance = 0;
  std::uint8_t advance_before_last = 0;
  std::uint8_t code_bits = 0;  ///< Of a single code.
};

/// A Huffman table that tells only how far to go.
class Skipper {
 public:
  Skipper(const JHUFF_TBL& table, bool is_dc) : table_(table), is_dc_(is_dc) {
    for (std::uint32_t start = 0; start < singles_.size();) {
      const Step step = search(start << (kLongestCode - kPeekedBits));
      const std::uint32_t alike = 1U << std::max(0, kPeekedBits - step.code_bits);
      std::fill_n(&singles_[start], alike, step);
      start += alike;
    }
    for (std::uint32_t start = 0; start < runs_.size() && !is_dc; ++start) runs_[start] = run_from(start);
  }

  /// The bits are at the top of `held`.
  Step one(std::uint64_t held) const {
    const Step step = singles_[held >> (64 - kPeekedBits)];
    return step.code_bits <= kPeekedBits ? step : search(held >> (64 - kLongestCode));
  }

  /// As many as are in sight, unless the block would end among them.
  Step several(std::uint64_t held, int coefficient) const {
    const Step step = runs_[held >> (64 - kPeekedBits)];
    return coefficient + step.advance_before_last < DCTSIZE2 ? step : one(held);
  }

 private:
  Step search(std::uint32_t start) const {
    std::uint32_t first_code = 0;
    std::uint32_t first_symbol = 0;
    for (std::uint8_t length = 1; length <= kLongestCode; ++length) {
      const std::uint32_t index = (start >> (kLongestCode - length)) - first_code;
      if (index < table_.bits[length]) return step_of(table_.huffval[(first_symbol + index) % 256], length);
      first_code = (first_code + table_.bits[length]) << 1;
      first_symbol += table_.bits[length];
    }
    return {.advance = kNoSuchCode, .code_bits = kLongestCode};
  }

  Step step_of(int symbol, std::uint8_t length) const {
    const int zeros = symbol >> 4;
    const int value_bits = symbol & 15;
    int advance = zeros + 1;
    if (!is_dc_ && symbol == 0) advance = kEndOfBlock;
    if (zeros > 0 && (is_dc_ || (value_bits == 0 && zeros != 15))) advance = kNoSuchCode;
    return {static_cast<std::uint8_t>(length + value_bits), static_cast<std::uint8_t>(advance), 0, length};
  }

  Step run_from(std::uint32_t start) const {
    Step run{.advance_before_last = DCTSIZE2};
    while (run.bits < kPeekedBits && run.advance < DCTSIZE2) {
      const Step next = singles_[(start << run.bits) % singles_.size()];
      if (run.bits + next.code_bits > kPeekedBits || next.advance == kNoSuchCode) break;
      run.advance_before_last = run.advance;
      run.advance += next.advance;
      run.bits += next.bits;
    }
    return run;
  }

  const JHUFF_TBL& table_;
  bool is_dc_;
  std::array<Step, 1 << kPeekedBits> singles_{};
  std::array<Step, 1 << kPeekedBits> runs_{};
};

struct BlockTables {
  const Skipper* dc;
  const Skipper* ac;
};

/// Whether `units` of these blocks take up the bytes exactly. Padding must follow them.
bool fill_exactly(std::string_view bytes, const std::vector<BlockTables>& blocks, std::size_t units) {
  std::size_t next = 0;
  std::uint64_t held = 0;
  unsigned count = 0;
  // As `held` was before its last refill: enough for any code, and the next lookup need not wait for that.
  std::uint64_t ahead = 0;
  const auto refill = [&] {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + next, sizeof word);
    held |= be64toh(word) >> count;
    next += (63 - count) / 8;
    count |= 56;
  };
  const auto take = [&](Step step) {
    held <<= step.bits;
    count -= step.bits;
    ahead = held;
    refill();
    return step.advance;
  };
  refill();
  ahead = held;
  for (std::size_t unit = 0; unit < units; ++unit) {
    for (const auto [dc, ac] : blocks) {
      int coefficient = take(dc->one(ahead));
      while (coefficient < DCTSIZE2) coefficient += take(ac->several(ahead, coefficient));
      const bool has_ended = coefficient == DCTSIZE2 || coefficient > kEndOfBlock;
      if (!has_ended || 8 * next - count > 8 * bytes.size()) return false;
    }
  }
  return (8 * next - count + 7) / 8 == bytes.size();
}

/// Moves the coded bytes before the next marker to `coded`, without their escapes. Gives the marker, or 0.
int take_until_marker(std::string_view& rest, std::string& coded) {
  coded.clear();
  while (true) {
    const std::size_t escape = rest.find('\xFF');
    if (escape == std::string_view::npos || escape + 1 == rest.size()) return 0;
    const int marker = static_cast<std::uint8_t>(rest[escape + 1]);
    coded.append(rest.data(), marker == 0 ? escape + 1 : escape);
    rest.remove_prefix(escape + 2);
    if (marker != 0) return marker;
  }
}

std::size_t count_units(const jpeg_decompress_struct& codec) {
  const std::size_t width = DCTSIZE * codec.max_h_samp_factor;
  const std::size_t height = DCTSIZE * codec.max_v_samp_factor;
  return (codec.image_width + width - 1) / width * ((codec.image_height + height - 1) / height);
}

}  // namespace

bool has_one_whole_scan(const jpeg_decompress_struct& codec) {
  if (codec.progressive_mode != 0 || codec.arith_code != 0 || codec.Ss != 0 || codec.Se != DCTSIZE2 - 1 ||
      codec.comps_in_scan != codec.num_components || codec.num_components == 1)
    return false;
  // Baseline files have two of each kind.
  std::array<std::optional<Skipper>, 4> skippers;
  const auto skipper_for = [&](int number, bool is_dc) -> const Skipper* {
    const JHUFF_TBL* table =
        number > 1 ? nullptr : (is_dc ? codec.dc_huff_tbl_ptrs : codec.ac_huff_tbl_ptrs)[number];
    if (table == nullptr) return nullptr;
    std::optional<Skipper>& skipper = skippers[2 * number + (is_dc ? 0 : 1)];
    return skipper ? &*skipper : &skipper.emplace(*table, is_dc);
  };
  std::vector<BlockTables> blocks;
  for (int index = 0; index < codec.comps_in_scan; ++index) {
    const jpeg_component_info& component = *codec.cur_comp_info[index];
    const BlockTables tables{skipper_for(component.dc_tbl_no, true), skipper_for(component.ac_tbl_no, false)};
    if (tables.dc == nullptr || tables.ac == nullptr) return false;
    blocks.insert(blocks.end(), component.h_samp_factor * component.v_samp_factor, tables);
  }
  std::string_view rest(reinterpret_cast<const char*>(codec.src->next_input_byte),
                        codec.src->bytes_in_buffer);
  std::string coded;
  coded.reserve(rest.size() + kPaddingBytes);
  for (std::size_t left = count_units(codec), interval = 0; left > 0; ++interval) {
    const std::size_t units =
        codec.restart_interval == 0 ? left : std::min<std::size_t>(left, codec.restart_interval);
    left -= units;
    if (take_until_marker(rest, coded) != (left > 0 ? JPEG_RST0 + interval % 8 : JPEG_EOI)) return false;
    coded.append(kPaddingBytes, '\0');
    if (!fill_exactly({coded.data(), coded.size() - kPaddingBytes}, blocks, units)) return false;
  }
  return rest.empty();
}

}  // namespace boxkiln
