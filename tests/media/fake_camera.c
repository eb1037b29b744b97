// Preloaded, it plays a V4L2 driver: /dev/video-test shows the YUYV frame in the file $CAMERA_FRAME for as
// long as that exists, and /dev/video-metadata is the second device that a USB camera brings.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { kWidth = 320, kHeight = 320, kBytes = 2 * kWidth * kHeight, kBuffers = 4, kRate = 20 };

static ino_t memory;
static int is_metadata;
static int queued[kBuffers];
static long last_tick;

static int refuse(int cause) {
  errno = cause;
  return -1;
}

static int open_file(const char* path, int flags, mode_t mode) {
  return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static int open_any(const char* path, int flags, ...) {
  if (strcmp(path, "/dev/video-test") != 0 && strcmp(path, "/dev/video-metadata") != 0) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    return open_file(path, flags, mode);
  }
  if (access(getenv("CAMERA_FRAME"), R_OK) != 0) return refuse(ENOENT);
  is_metadata = strstr(path, "metadata") != NULL;
  memset(queued, 0, sizeof queued);
  const int device = memfd_create("camera", 0);
  struct stat status;
  if (ftruncate(device, kBuffers * kBytes) != 0 || fstat(device, &status) != 0) return -1;
  memory = status.st_ino;
  return device;
}

int open(const char* path, int flags, ...) __attribute__((alias("open_any")));
int open64(const char* path, int flags, ...) __attribute__((alias("open_any")));

static int give_frame(int device, struct v4l2_buffer* buffer) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  const long tick = now.tv_sec * kRate + now.tv_nsec / (1000000000 / kRate);
  if (tick == last_tick || !queued[tick % kBuffers]) return refuse(EAGAIN);
  const int file = open_file(getenv("CAMERA_FRAME"), O_RDONLY, 0);
  if (file < 0) return refuse(ENODEV);
  static char pixels[kBytes];
  const ssize_t count = read(file, pixels, kBytes);
  close(file);
  last_tick = tick;
  buffer->index = tick % kBuffers;
  queued[buffer->index] = 0;
  buffer->bytesused = pwrite(device, pixels, count, buffer->index * kBytes);
  buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

static int drive(int device, unsigned request, void* argument) {
  struct v4l2_buffer* buffer = argument;
  switch (request) {
    case VIDIOC_QUERYCAP:
      ((struct v4l2_capability*)argument)->capabilities =
          V4L2_CAP_STREAMING | (is_metadata ? V4L2_CAP_META_CAPTURE : V4L2_CAP_VIDEO_CAPTURE);
      return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
      ((struct v4l2_format*)argument)->fmt.pix =
          (struct v4l2_pix_format){kWidth, kHeight, V4L2_PIX_FMT_YUYV, V4L2_FIELD_NONE, 2 * kWidth, kBytes};
      return 0;
    case VIDIOC_G_PARM:
      ((struct v4l2_streamparm*)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, kRate};
      return 0;
    case VIDIOC_REQBUFS:
      ((struct v4l2_requestbuffers*)argument)->count = kBuffers;
      return 0;
    case VIDIOC_QUERYBUF:
      buffer->length = kBytes;
      buffer->m.offset = buffer->index * kBytes;
      return 0;
    case VIDIOC_QBUF:
      queued[buffer->index] = 1;
      return 0;
    case VIDIOC_DQBUF:
      return give_frame(device, buffer);
    case VIDIOC_G_INPUT:
      *(int*)argument = 0;
      return 0;
    case VIDIOC_ENUMINPUT:
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
      return 0;
    default:
      return refuse(ENOTTY);
  }
}

int ioctl(int descriptor, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  struct stat status;
  const int is_camera = fstat(descriptor, &status) == 0 && status.st_ino == memory && status.st_nlink == 0;
  if (is_camera) return drive(descriptor, request, argument);
  return syscall(SYS_ioctl, descriptor, request, argument);
}
