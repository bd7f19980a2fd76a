// Mutations that keep JSON and templates well-formed, and aim numbers at the edges of their types.
#pragma once

#include <random>
#include <span>
#include <string>

namespace isotone::fuzz {

// `words` are those that the parser knows, and at least one.
void mutate(std::string& input, std::span<const std::string> words, std::minstd_rand& random);

}  // namespace isotone::fuzz
