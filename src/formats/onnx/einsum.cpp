#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "formats/onnx/node_reader.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reduce.h"

// Einsum becomes transposes, sums and matrix products.
namespace boxkiln::onnx {
namespace {

/// A tensor with one letter for each axis.
struct Term {
  ValueId value;
  std::string letters;
};

bool holds(std::string_view letters, char letter) {
  return letters.find(letter) != std::string::npos;
}

std::string within(std::string letters, const std::string& others) {
  std::erase_if(letters, [&](char letter) { return !holds(others, letter); });
  return letters;
}

std::string without(std::string letters, const std::string& others) {
  std::erase_if(letters, [&](char letter) { return holds(others, letter); });
  return letters;
}

Shape axes_of(const std::string& letters, const Term& term) {
  Shape axes;
  for (const char letter : letters) axes.push_back(term.letters.find(letter));
  return axes;
}

/// Orders the axes as `letters`, summing over the others.
ValueId arrange(NodeReader& node, Term term, const std::string& letters) {
  if (const std::string summed = without(term.letters, letters); !summed.empty()) {
    Reduce sum;
    sum.keep_dims = false;
    term = {node.add(sum, {term.value, node.list(axes_of(summed, term))}), within(term.letters, letters)};
  }
  return node.transpose(term.value, axes_of(letters, term));
}

/// Merges the axes after the batch into two, of which the first takes `rows` of them.
ValueId as_matrices(NodeReader& node, ValueId value, std::size_t batch, std::size_t rows) {
  Reduce product;
  product.mode = Reduce::Mode::product;
  return node.reshape(value, node.joined({node.sizes(value, 0, batch),
                                          node.add(product, {node.sizes(value, batch, batch + rows)}),
                                          node.add(product, {node.sizes(value, batch + rows)})}));
}

Term multiply(NodeReader& node, const Term& left, const Term& right, const std::string& needed) {
  const std::string shared = within(left.letters, right.letters);
  const std::string batch = within(shared, needed);
  const std::string depth = without(shared, needed);
  const std::string rows = within(without(left.letters, shared), needed);
  const std::string columns = within(without(right.letters, shared), needed);
  const ValueId a = arrange(node, left, batch + rows + depth);
  const ValueId b = arrange(node, right, batch + depth + columns);
  const ValueId product = node.add(MatMul(), {as_matrices(node, a, batch.size(), rows.size()),
                                              as_matrices(node, b, batch.size(), depth.size())});
  const ValueId shape = node.joined({node.sizes(product, 0, batch.size()),
                                     node.sizes(a, batch.size(), batch.size() + rows.size()),
                                     node.sizes(b, batch.size() + depth.size())});
  return {node.reshape(product, shape), batch + rows + columns};
}

/// Stands for an ellipsis, whose axes are made up to these many with sizes of 1.
constexpr std::string_view kEllipsis = "0123";

/// The letters of each input, then those of the output.
Names parse_equation(const std::string& equation) {
  std::string compact = without(equation, " ");
  const bool has_digit = !within(compact, std::string(kEllipsis)).empty();
  for (std::size_t at = 0; (at = compact.find("...")) != std::string::npos;)
    compact.replace(at, 3, kEllipsis);
  const std::size_t arrow = compact.find("->");
  const std::string inputs = compact.substr(0, arrow);
  Names terms(1);
  std::set<char> single;
  for (const char letter : inputs) {
    if (letter == ',') {
      terms.emplace_back();
      continue;
    }
    terms.back() += letter;
    if (std::ranges::count(inputs, letter) == 1 || holds(kEllipsis, letter)) single.insert(letter);
  }
  terms.push_back(arrow == std::string::npos ? std::string(single.begin(), single.end())
                                             : compact.substr(arrow + 2));
  for (const std::string& term : terms) {
    for (const char letter : term) {
      const bool is_axis = std::isalpha(static_cast<unsigned char>(letter)) != 0;
      const bool may_repeat = is_axis && &term != &terms.back();
      if (has_digit || (!is_axis && !holds(kEllipsis, letter)) || !holds(inputs, letter) ||
          (!may_repeat && std::ranges::count(term, letter) > 1)) {
        fail_input("equation '{}' is malformed", equation);
      }
    }
  }
  return terms;
}

/// Gives the term's value all the axes of kEllipsis, and returns how many it had.
ValueId fill_ellipsis(NodeReader& node, Term& term) {
  const auto count = static_cast<std::int64_t>(kEllipsis.size());
  const std::int64_t before = term.letters.find(kEllipsis);
  const std::int64_t after = std::ssize(term.letters) - before - count;
  const std::int64_t end = after == 0 ? INT64_MAX : -after;
  const ValueId own = node.sizes(term.value, before, end);
  const ValueId filled = node.slice(node.joined({node.list(Shape(count, 1)), own}), 0, node.list({-count}),
                                    node.list({INT64_MAX}));
  term.value = node.reshape(
      term.value, node.joined({node.sizes(term.value, 0, before), filled, node.sizes(term.value, end)}));
  return node.sizes(own);
}

/// Of two axes with one letter, only the diagonal stays.
Term take_diagonals(NodeReader& node, Term term) {
  for (std::int64_t axis = std::ssize(term.letters) - 1; axis > 0; --axis) {
    const std::int64_t first = term.letters.find(term.letters[axis]);
    if (first == axis) continue;
    const auto positions = [&](std::int64_t along) {
      return node.along(node.positions(node.size_along(term.value, along)), term.value, along);
    };
    const ValueId diagonal = node.apply(Function::equal, {positions(first), positions(axis)});
    const ValueId kept =
        node.apply(Function::where, {diagonal, term.value, node.scalar(0, node.element(term.value))});
    term.value = node.reduce(Reduce::Mode::sum, kept, node.list({axis}), false);
    term.letters.erase(axis, 1);
  }
  return term;
}

}  // namespace

Values import_einsum(NodeReader& node) {
  const Names terms = parse_equation(node.required<std::string>("equation"));
  Values ellipsis_ranks;
  const auto factor = [&](std::size_t index) {
    Term term{node.input(index), terms[index]};
    if (holds(term.letters, kEllipsis[0])) ellipsis_ranks.push_back(fill_ellipsis(node, term));
    return take_diagonals(node, term);
  };
  Term product = factor(0);
  for (std::size_t index = 1; index + 1 < terms.size(); ++index)
    product = multiply(node, product, factor(index), join(std::span(terms).subspan(index + 1), ""));
  const ValueId result = arrange(node, product, terms.back());
  if (!holds(terms.back(), kEllipsis[0])) return {result};
  const std::int64_t before = terms.back().find(kEllipsis);
  const ValueId rank = node.reduce(Reduce::Mode::max, node.joined(ellipsis_ranks));
  const ValueId first_kept = node.apply(Function::sub, {node.list({before + std::ssize(kEllipsis)}), rank});
  const ValueId kept = node.slice(node.sizes(result), 0, first_kept, node.list({INT64_MAX}));
  return {node.reshape(result, node.joined({node.sizes(result, 0, before), kept}))};
}

}  // namespace boxkiln::onnx
