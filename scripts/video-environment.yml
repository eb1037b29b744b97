# FFmpeg brings a great deal with it, so it is kept apart from what Boxkiln links.
name: boxkiln-video
channels:
  - conda-forge
dependencies:
  - ffmpeg 8.* gpl*  # The version in PyAV's wheels, which give a wheel's user video.
  - sdl2 >=2.26,<3
  - mediamtx 1.17.*  # The tests' RTSP server.
