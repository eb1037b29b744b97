#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

// Results go to standard output, and all else to standard error.
namespace boxkiln::cli {

/// A line of results. Throws if it cannot be written.
void print(std::string_view line);
/// Whole lines, as they are.
void print_lines(std::string_view lines);
/// A line that cannot drive a terminal, whatever a file's name has put in it.
std::string printable_line(std::string_view message);
/// Runs `action`, dropping the lines of results that it prints.
void without_results(const std::function<void()>& action);
void print_notice(std::string_view message);
void print_error(std::string_view message);

/// A bar on a terminal; otherwise one plain line when each stage starts.
void show_progress(std::string_view stage, int done, int total);
/// The same, but silent about a stage that is over before anyone would wonder.
void show_slow_progress(std::string_view stage, int done, int total);
/// Like a bar, it stays until the next thing is printed. False, with nothing shown, if there is no terminal.
bool show_status(const std::string& line);
void clear_progress();

using Table = std::vector<std::vector<std::string>>;
/// Indented, with the columns lined up.
void print_table(const Table& rows);

/// "1.5 MiB".
std::string describe_bytes(std::size_t bytes);

}  // namespace boxkiln::cli
