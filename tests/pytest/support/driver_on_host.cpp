// A stand-in for libcuda.so.1, so that NVIDIA's real Python libraries can be driven without a GPU.
// Device memory is host memory, and a kernel is the function `launch_NAME` of the library $HOST_KERNELS.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

namespace {

enum Status {
  success = 0, invalid_value = 1, no_device = 100, invalid_image = 200, not_found = 500, illegal_address = 700,
  not_supported = 801,
};

struct LaunchConfiguration { unsigned grid[3], block[3], shared_bytes; };
using Launcher = bool (*)(const unsigned*, const unsigned*, void**);

std::map<char*, size_t> allocations;
std::map<void*, unsigned> allowed_shared_bytes;
int context;
void* current_context;

bool has_fault(const char* name) { return getenv("DRIVER_FAULT") && !strcmp(getenv("DRIVER_FAULT"), name); }

int copy(char* device, void* to, const void* from, size_t size) {
  if (current_context != &context || !allocations.count(device) || allocations[device] < size) return invalid_value;
  memcpy(to, from, size);
  return success;
}

template <typename T> int give(T* place, T value) { *place = value; return success; }

}  // namespace

extern "C" {

size_t live_allocations() { return allocations.size(); }

int cuInit(unsigned) { return has_fault("no device") ? no_device : success; }
int cuDriverGetVersion(int* version) { return give(version, has_fault("old") ? 12040 : 13050); }
int cuGetErrorName(int status, const char** name) {
  return give<const char*>(name, status == illegal_address ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_UNKNOWN");
}
int cuGetErrorString(int, const char** text) { return give(text, "the stand-in driver failed"); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int major_version = 75, most_shared_bytes = 97;
  return give(value, attribute == major_version ? 9 : attribute == most_shared_bytes ? 99 * 1024 : 0);
}
int cuDevicePrimaryCtxRetain(void** handle, int) { return give<void*>(handle, &context); }
int cuDevicePrimaryCtxRelease(int) { return success; }
int cuCtxSetCurrent(void* handle) { return give(&current_context, handle); }
int cuCtxGetCurrent(void** handle) { return give(handle, current_context); }
int cuCtxGetDevice(int* device) { return give(device, 0); }
int cuStreamSynchronize(void*) {
  return has_fault("illegal address") ? illegal_address : current_context == &context ? success : invalid_value;
}

int cuMemAlloc(char** address, size_t size) {
  allocations[*address = static_cast<char*>(aligned_alloc(256, (size + 255) / 256 * 256))] = size;
  return current_context == &context ? success : invalid_value;
}
int cuMemFree(char* address) { return allocations.erase(address) ? (free(address), success) : invalid_value; }
int cuMemcpyHtoD(char* device, const void* host, size_t size) { return copy(device, device, host, size); }
int cuMemcpyDtoH(void* host, char* device, size_t size) { return copy(device, host, device, size); }

int cuLibraryLoadData(const void** library, const void* image) {
  return memcmp(image, "\177ELF", 4) ? invalid_image : give(library, image);
}
int cuLibraryUnload(void*) { return success; }
int cuLibraryGetKernel(void** kernel, void*, const char* name) {
  *kernel = dlsym(dlopen(getenv("HOST_KERNELS"), RTLD_NOW), (std::string("launch_") + name).c_str());
  return *kernel ? success : not_found;
}
int cuKernelSetAttribute(int attribute, int value, void* kernel, int) {
  constexpr int most_dynamic_shared_bytes = 8;
  return attribute == most_dynamic_shared_bytes ? give<unsigned>(&allowed_shared_bytes[kernel], value) : invalid_value;
}
int cuLaunchKernelEx(const LaunchConfiguration* sizes, Launcher kernel, void** values) {
  if (sizes->shared_bytes != allowed_shared_bytes[reinterpret_cast<void*>(kernel)]) return invalid_value;
  return current_context == &context && kernel(sizes->grid, sizes->block, values) ? success : invalid_value;
}

int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int* status) {
  Dl_info self;
  dladdr(&context, &self);
  *function = dlsym(dlopen(self.dli_fname, RTLD_NOW), name);
  if (!*function) *function = reinterpret_cast<void*>(+[]() -> int { return not_supported; });
  if (status) *status = 0;
  return success;
}

}  // extern "C"
