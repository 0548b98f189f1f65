// An object whose only owner is itself.

#include <memory>
#include <vector>

struct Stage {
  std::shared_ptr<Stage> next;
  std::vector<char> data;
};

[[gnu::noinline]] void Make() {
  auto stage = std::make_shared<Stage>();
  stage->next = stage;
  stage->data.resize(16 << 20, 1);
}

int main() { Make(); }
