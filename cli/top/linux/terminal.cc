#include "cli/top/linux/terminal.h"

#include <dlfcn.h>
#include <langinfo.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>
#include <string_view>

// Without these, it defines macros with names such as "erase" and "move".
#define NCURSES_NOMACROS
#define NCURSES_OPAQUE 1
#include <ncursesw/curses.h>

namespace whoholds::cli {
namespace {

// clang-format off
#define WHOHOLDS_CURSES_FUNCTIONS(X) \
  X(newterm) X(resizeterm) X(endwin) X(cbreak) X(noecho) X(curs_set) X(keypad) X(wtimeout) X(set_escdelay) \
  X(werase) X(wmove) X(wclrtoeol) X(waddnstr) X(wattrset) X(wrefresh) X(wgetch) \
  X(getmaxx) X(getmaxy) X(start_color) X(use_default_colors) X(init_pair) X(COLOR_PAIR)
// clang-format on

struct Curses {
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define WHOHOLDS_DECLARE(name) decltype(&::name) name = nullptr;
  WHOHOLDS_CURSES_FUNCTIONS(WHOHOLDS_DECLARE)
#undef WHOHOLDS_DECLARE
  // NOLINTEND(bugprone-macro-parentheses)
  char* (*tigetstr)(const char*) = nullptr;
  WINDOW** stdscr = nullptr;

  bool Load() {
    void* library = dlopen("libncursesw.so.6", RTLD_NOW);
    bool is_whole = library != nullptr;
    const auto find = [&]<typename T>(T& pointer, const char* name) {
      pointer = is_whole ? reinterpret_cast<T>(dlsym(library, name)) : nullptr;
      is_whole = pointer != nullptr;
    };
#define WHOHOLDS_FIND(name) find(name, #name);
    WHOHOLDS_CURSES_FUNCTIONS(WHOHOLDS_FIND)
#undef WHOHOLDS_FIND
    find(tigetstr, "tigetstr");
    find(stdscr, "stdscr");
    return is_whole;
  }
};

bool HasUnicode() {
  std::setlocale(LC_CTYPE, "");
  return std::string_view(nl_langinfo(CODESET)) == "UTF-8";
}

class CursesTerminal final : public Terminal {
 public:
  explicit CursesTerminal(const Curses& curses) : curses_(curses), window_(*curses.stdscr) {
    curses_.cbreak();
    curses_.noecho();
    curses_.curs_set(0);
    curses_.keypad(window_, true);
    curses_.wtimeout(window_, 200);
    curses_.set_escdelay(50);
    const char* no_colour = std::getenv("NO_COLOR");
    has_colour_ = (no_colour == nullptr || *no_colour == '\0') && curses_.start_color() == OK &&
                  curses_.use_default_colors() == OK &&
                  curses_.init_pair(kChartPair, COLOR_CYAN, -1) == OK &&
                  curses_.init_pair(kFindingPair, COLOR_RED, -1) == OK;
  }
  ~CursesTerminal() override { curses_.endwin(); }

  report::Screen screen() const override {
    // ncurses itself would go by LINES and COLUMNS for good, if they are set.
    if (winsize size{};
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 &&
        (size.ws_col != curses_.getmaxx(window_) || size.ws_row != curses_.getmaxy(window_)))
      curses_.resizeterm(size.ws_row, size.ws_col);
    return {static_cast<size_t>(curses_.getmaxx(window_)),
            static_cast<size_t>(curses_.getmaxy(window_)), has_unicode_};
  }

  void Show(const std::vector<report::ScreenLine>& lines) override {
    curses_.werase(window_);
    for (int y = 0; y < std::ssize(lines) && curses_.wmove(window_, y, 0) == OK; ++y) {
      // Wide characters may have made the line above spill over.
      curses_.wclrtoeol(window_);
      curses_.wattrset(window_, AttributesOf(lines[y].look));
      curses_.waddnstr(window_, lines[y].text.c_str(), -1);
    }
    curses_.wrefresh(window_);
  }

  Key ReadKey() override {
    switch (curses_.wgetch(window_)) {
      case KEY_UP:
      case 'k':
        return Key::kUp;
      case KEY_DOWN:
      case 'j':
        return Key::kDown;
      case KEY_ENTER:
      case '\n':
        return Key::kOpen;
      case KEY_BACKSPACE:
      case '\x1b':
        return Key::kBack;
      case 's':
        return Key::kSnapshot;
      case 'q':
        return Key::kQuit;
      default:
        // A terminal that has hung up gives no key, and no longer waits.
        return isatty(STDIN_FILENO) != 0 ? Key::kNone : Key::kQuit;
    }
  }

 private:
  static constexpr int16_t kChartPair = 1;
  static constexpr int16_t kFindingPair = 2;

  int AttributesOf(report::ScreenLine::Look look) const {
    using Look = report::ScreenLine::Look;
    if (look == Look::kHeading) return A_BOLD;
    if (look == Look::kChosen) return A_REVERSE;
    if (look == Look::kPlain || !has_colour_) return A_NORMAL;
    return curses_.COLOR_PAIR(look == Look::kChart ? kChartPair : kFindingPair);
  }

  Curses curses_;
  WINDOW* window_;
  bool has_unicode_ = HasUnicode();
  bool has_colour_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Terminal>> Terminal::Open() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0)
    return absl::NotFoundError("there is no terminal");
  Curses curses;
  if (!curses.Load()) return absl::UnavailableError("libncursesw.so.6 is not installed");
  HasUnicode();  // ncurses goes by the locale too.
  const char* name = std::getenv("TERM");
  const std::string unfit = std::string("a terminal of the type '") +
                            (name != nullptr ? name : "") + "' cannot be drawn on";
  if (curses.newterm(nullptr, stdout, stdin) == nullptr) return absl::UnavailableError(unfit);
  auto terminal = std::make_unique<CursesTerminal>(curses);
  if (curses.tigetstr("cup") == nullptr) return absl::UnavailableError(unfit);
  return terminal;
}

report::Screen Terminal::OfStandardOutput() {
  report::Screen screen{.width = 100, .height = 30, .has_unicode = HasUnicode()};
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0) {
    screen.width = std::max<size_t>(size.ws_col, report::kSmallestScreen.width);
    screen.height = std::max<size_t>(size.ws_row, report::kSmallestScreen.height + 1) - 1;
  }
  return screen;
}

}  // namespace whoholds::cli
