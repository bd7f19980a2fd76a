#include "learn/general_text.h"

#include <string>

#include "base/fail.h"
#include "base/saved_text.h"

namespace isotone::learn {
namespace {

constexpr size_t kMostTextBytes = 256 << 10;
constexpr size_t kLongestPiece = 2048;
constexpr size_t kShortestPiece = 16;

// Written by a model for this purpose: several subjects, registers and languages, and some code.
constexpr std::string_view kBuiltIn = R"(
Rivers carry more than water. As they run down from the hills they wear away rock and soil, and where the land flattens they slow and drop what they have carried. Over thousands of years this builds wide plains, which is why so many early cities stand beside them.

The bus was late again, so Mira walked. She passed the bakery, still dark at that hour, and the school where her mother had taught. "You'll catch cold without a coat," a neighbour called from his gate. She waved, and did not tell him where she was going.

To make a simple soup, chop an onion and two carrots and soften them in a little oil. Add a cup of red lentils and four cups of water, bring it to the boil, and let it simmer for twenty minutes. Season with salt, pepper and the juice of half a lemon.

When a central bank raises interest rates, borrowing becomes more expensive. Households put off large purchases and firms delay new projects, so demand falls and prices rise more slowly. The effect can take a year or more to appear.

A train travels 180 kilometres in 2 hours, so its average speed is 90 kilometres an hour. At the same speed, a journey of 315 kilometres would take 315 / 90 = 3.5 hours, which is three hours and thirty minutes.

def count_words(path):
    counts = {}
    with open(path) as file:
        for line in file:
            for word in line.lower().split():
                counts[word] = counts.get(word, 0) + 1
    return counts

Dear Mr Okafor, thank you for your letter of 3 March. I am sorry that the parcel arrived damaged. We have sent a replacement today, and there is no need to return the first one. Please let me know if there is anything else that we can do.

The heart has four chambers. Blood that is low in oxygen enters the right side and is pumped to the lungs, where it gives up carbon dioxide. It then returns to the left side, whose thicker wall drives it through the arteries to the rest of the body.

Before the printing press, every book in Europe was copied by hand, and a single volume could take months. By the end of the fifteenth century there were presses in more than two hundred towns, and ideas could spread faster than any ruler could suppress them.

Le marché ouvre tous les samedis matin sur la place du village. On y trouve des fruits, des légumes et du fromage de la région. El museo está cerrado los lunes, pero el resto de la semana se puede visitar desde las diez de la mañana.
)";

void add_pieces(std::string_view text, const std::function<bool(const Example&)>& fits,
                std::vector<Example>& pieces) {
  const size_t first = text.find_first_not_of(" \t\n");
  if (first == std::string_view::npos) return;
  text = text.substr(first, text.find_last_not_of(" \t\n") + 1 - first);
  Example whole{.text = std::string(text)};
  if (text.size() <= kLongestPiece && fits(whole)) return pieces.push_back(std::move(whole));
  if (text.size() < kShortestPiece) return;
  size_t middle = text.find_last_of(" \n", text.size() / 2);
  if (middle == std::string_view::npos || middle < text.size() / 4) middle = text.size() / 2;
  for (int back = 0; back < 3 && (text[middle] & 0xC0) == 0x80; ++back) --middle;
  add_pieces(text.substr(0, middle), fits, pieces);
  add_pieces(text.substr(middle), fits, pieces);
}

}  // namespace

std::vector<Example> general_examples(std::string_view text,
                                      const std::function<bool(const Example&)>& fits) {
  if (text.size() > kMostTextBytes)
    fail_usage("the general text has {} bytes, but the limit is {} KiB", text.size(), kMostTextBytes >> 10);
  const std::string clean = decode_saved_text(text.empty() ? kBuiltIn : text, "the general text");
  std::vector<Example> pieces;
  for (size_t first = 0, end = 0; first < clean.size(); first = end + 1) {
    end = std::min(clean.find("\n\n", first), clean.size());
    add_pieces(std::string_view(clean).substr(first, end - first), fits, pieces);
  }
  if (pieces.empty()) fail_usage("the general text has nothing that the model can score");
  return pieces;
}

}  // namespace isotone::learn
