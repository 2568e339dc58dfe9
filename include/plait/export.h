// Marks what the shared library exports. All else is hidden.
#pragma once

#if !defined(_WIN32)
#define PLAIT_API __attribute__((visibility("default")))
#elif defined(PLAIT_EXPORTS)
#define PLAIT_API __declspec(dllexport)
#else
#define PLAIT_API
#endif
