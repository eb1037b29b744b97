#include "media/window.h"

#include <SDL2/SDL.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "base/build_folders.h"
#include "base/fail.h"
#include "base/library_function.h"

namespace boxkiln {
namespace {

constexpr std::chrono::milliseconds kPoll{10};
constexpr double kMostOfScreen = 0.9;

SharedLibrary load_sdl() {
  const std::string file = "libSDL2-2.0.so.0";
  const std::string built_with = kBuildFolders.sdl;
  try {
    // The system's comes first, since it fits the system's graphics drivers.
    return {"SDL", {file, built_with.empty() ? file : built_with + "/" + file}};
  } catch (const Error& error) {
    fail_system("a window needs SDL 2: `apt install libsdl2-2.0-0` or `dnf install SDL2` ({})", error.what());
  }
}

struct Sdl {
  SharedLibrary library = load_sdl();
  BOXKILN_FUNCTION(library, SDL_CreateRenderer);
  BOXKILN_FUNCTION(library, SDL_CreateTexture);
  BOXKILN_FUNCTION(library, SDL_CreateWindow);
  BOXKILN_FUNCTION(library, SDL_DestroyRenderer);
  BOXKILN_FUNCTION(library, SDL_DestroyTexture);
  BOXKILN_FUNCTION(library, SDL_DestroyWindow);
  BOXKILN_FUNCTION(library, SDL_GetDisplayUsableBounds);
  BOXKILN_FUNCTION(library, SDL_GetError);
  BOXKILN_FUNCTION(library, SDL_GetRendererOutputSize);
  BOXKILN_FUNCTION(library, SDL_GetVersion);
  BOXKILN_FUNCTION(library, SDL_InitSubSystem);
  BOXKILN_FUNCTION(library, SDL_PollEvent);
  BOXKILN_FUNCTION(library, SDL_QuitSubSystem);
  BOXKILN_FUNCTION(library, SDL_RenderClear);
  BOXKILN_FUNCTION(library, SDL_RenderCopy);
  BOXKILN_FUNCTION(library, SDL_RenderPresent);
  BOXKILN_FUNCTION(library, SDL_SetHint);
  BOXKILN_FUNCTION(library, SDL_SetRenderDrawColor);
  BOXKILN_FUNCTION(library, SDL_SetWindowPosition);
  BOXKILN_FUNCTION(library, SDL_SetWindowSize);
  BOXKILN_FUNCTION(library, SDL_ShowWindow);
  BOXKILN_FUNCTION(library, SDL_UpdateTexture);
};

const Sdl& sdl() {
  static const Sdl functions;
  return functions;
}

struct Release {
  void operator()(SDL_Window* window) const { sdl().SDL_DestroyWindow(window); }
  void operator()(SDL_Renderer* renderer) const { sdl().SDL_DestroyRenderer(renderer); }
  void operator()(SDL_Texture* texture) const { sdl().SDL_DestroyTexture(texture); }
};

template <class Object>
std::unique_ptr<Object, Release> own(Object* object) {
  if (object == nullptr) fail_system("cannot draw a window: {}", sdl().SDL_GetError());
  return std::unique_ptr<Object, Release>(object);
}

class Display {
 public:
  Display() {
    // Left alone, SDL takes over Ctrl-C, the screen saver and the desktop's effects, as a game would.
    sdl().SDL_SetHint("SDL_NO_SIGNAL_HANDLERS", "1");
    sdl().SDL_SetHint("SDL_VIDEO_ALLOW_SCREENSAVER", "1");
    sdl().SDL_SetHint("SDL_VIDEO_X11_NET_WM_BYPASS_COMPOSITOR", "0");
    sdl().SDL_SetHint("SDL_RENDER_SCALE_QUALITY", "linear");
    // Else a display that does not answer is replaced by one that nobody sees.
    sdl().SDL_SetHint("SDL_VIDEODRIVER", "x11,wayland");
    if (sdl().SDL_InitSubSystem(SDL_INIT_VIDEO) != 0) {
      fail_system("there is no display for a window: {}", sdl().SDL_GetError());
    }
  }
  Display(const Display&) = delete;
  Display& operator=(const Display&) = delete;
  ~Display() { sdl().SDL_QuitSubSystem(SDL_INIT_VIDEO); }
};

/// Pictures in a grid. SDL wants every call from one thread.
class Wall {
 public:
  explicit Wall(const std::string& title)
      : window_(own(sdl().SDL_CreateWindow(title.c_str(), SDL_WINDOWPOS_CENTERED, SDL_WINDOWPOS_CENTERED, 640,
                                           480, SDL_WINDOW_HIDDEN | SDL_WINDOW_RESIZABLE))),
        renderer_(own(sdl().SDL_CreateRenderer(window_.get(), -1, 0))) {}

  void place(const Image& image, int number) {
    const bool is_new = !tiles_.contains(number);
    Tile& tile = tiles_[number];
    if (tile.width != image.width() || tile.height != image.height()) {
      tile = {own(sdl().SDL_CreateTexture(renderer_.get(), SDL_PIXELFORMAT_RGB24, SDL_TEXTUREACCESS_STREAMING,
                                          image.width(), image.height())),
              image.width(), image.height()};
    }
    sdl().SDL_UpdateTexture(tile.texture.get(), nullptr, image.pixels().data(), 3 * image.width());
    if (is_new) fit_window();
    is_stale_ = true;
  }

  /// False once the user has had enough.
  bool refresh() {
    SDL_Event event;
    while (sdl().SDL_PollEvent(&event) != 0) {
      const SDL_Keycode key = event.type == SDL_KEYDOWN ? event.key.keysym.sym : SDL_Keycode{SDLK_UNKNOWN};
      const bool is_closing = event.type == SDL_WINDOWEVENT && event.window.event == SDL_WINDOWEVENT_CLOSE;
      if (is_closing || key == SDLK_q || key == SDLK_ESCAPE) return false;
      is_stale_ |= event.type == SDL_WINDOWEVENT;
    }
    if (std::exchange(is_stale_, false) && !tiles_.empty()) draw();
    return true;
  }

 private:
  struct Tile {
    std::unique_ptr<SDL_Texture, Release> texture;
    int width = 0;
    int height = 0;
  };

  int columns() const { return static_cast<int>(std::ceil(std::sqrt(tiles_.size()))); }
  int rows() const { return (static_cast<int>(tiles_.size()) + columns() - 1) / columns(); }

  void fit_window() {
    int width = 0;
    int height = 0;
    for (const auto& [number, tile] : tiles_) {
      width = std::max(width, columns() * tile.width);
      height = std::max(height, rows() * tile.height);
    }
    SDL_Rect screen{0, 0, 1280, 720};
    sdl().SDL_GetDisplayUsableBounds(0, &screen);
    const double scale = std::min({1.0, kMostOfScreen * screen.w / width, kMostOfScreen * screen.h / height});
    sdl().SDL_SetWindowSize(window_.get(), std::ceil(scale * width), std::ceil(scale * height));
    sdl().SDL_SetWindowPosition(window_.get(), SDL_WINDOWPOS_CENTERED, SDL_WINDOWPOS_CENTERED);
    sdl().SDL_ShowWindow(window_.get());
  }

  void draw() {
    int width = 0;
    int height = 0;
    sdl().SDL_GetRendererOutputSize(renderer_.get(), &width, &height);
    width /= columns();
    height /= rows();
    sdl().SDL_SetRenderDrawColor(renderer_.get(), 0, 0, 0, SDL_ALPHA_OPAQUE);
    sdl().SDL_RenderClear(renderer_.get());
    int cell = 0;
    for (const auto& [number, tile] : tiles_) {
      const double scale = std::min(1.0 * width / tile.width, 1.0 * height / tile.height);
      SDL_Rect area{0, 0, static_cast<int>(scale * tile.width), static_cast<int>(scale * tile.height)};
      area.x = cell % columns() * width + (width - area.w) / 2;
      area.y = cell / columns() * height + (height - area.h) / 2;
      sdl().SDL_RenderCopy(renderer_.get(), tile.texture.get(), nullptr, &area);
      ++cell;
    }
    sdl().SDL_RenderPresent(renderer_.get());
  }

  Display display_;
  std::unique_ptr<SDL_Window, Release> window_;
  std::unique_ptr<SDL_Renderer, Release> renderer_;
  std::map<int, Tile> tiles_;
  bool is_stale_ = false;
};

class SdlWindow final : public Window {
 public:
  explicit SdlWindow(const std::string& title) {
    std::promise<void> opening;
    std::future<void> opened = opening.get_future();
    thread_ = std::jthread([this, title, opening = std::move(opening)](const std::stop_token& stop) mutable {
      std::unique_ptr<Wall> wall;
      try {
        wall = std::make_unique<Wall>(title);
      } catch (...) {
        opening.set_exception(std::current_exception());
        return;
      }
      opening.set_value();
      serve(*wall, stop);
    });
    opened.get();
  }

  void show(Image image, int tile) override {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    waiting_[tile] = std::move(image);
  }

  bool closed() const override { return closed_; }

 private:
  std::map<int, Image> take_waiting() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(waiting_, {});
  }

  void serve(Wall& wall, const std::stop_token& stop) {
    try {
      while (!stop.stop_requested() && wall.refresh()) {
        std::this_thread::sleep_for(kPoll);
        for (const auto& [tile, image] : take_waiting()) wall.place(image, tile);
      }
      closed_ = true;
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
    }
  }

  std::mutex mutex_;
  std::map<int, Image> waiting_;
  std::exception_ptr failure_;
  std::atomic<bool> closed_ = false;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Window> open_window(const std::string& title) {
  if (!has_display())
    fail_system("there is no display for a window: neither DISPLAY nor WAYLAND_DISPLAY is set");
  return std::make_unique<SdlWindow>(title);
}

std::string describe_window_support() {
  SDL_version version{};
  sdl().SDL_GetVersion(&version);
  return text("SDL {:d}.{:d}.{:d}", version.major, version.minor, version.patch);
}

}  // namespace boxkiln
