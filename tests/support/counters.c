/* Stand-ins for NVML and PDH, with the signatures and structures that their makers document. */
#include <stdint.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned long long total, free, used; } Memory;
typedef struct { unsigned pid; unsigned long long used; unsigned gpu_instance, compute_instance; } Process;

int nvmlInit_v2(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { strncpy(text, "580.97", size); return 0; }
int nvmlDeviceGetHandleByUUID(const char *id, void **card) { *card = card; return strcmp(id, "GPU-1234") ? 6 : 0; }
int nvmlDeviceGetUtilizationRates(void *card, Utilization *rates) { *rates = (Utilization){99, 2}; return 0; }
int nvmlDeviceGetMemoryInfo(void *card, Memory *bytes) { *bytes = (Memory){12ULL << 30, 1 << 30, 11ULL << 30}; return 0; }
/* A driver before 535 has only this name. */
int nvmlDeviceGetCurrentClocksThrottleReasons(void *card, unsigned long long *reasons) { *reasons = 0x24; return 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(void *card, unsigned *count, Process *found) {
  if (*count < 3) return 7;
  found[0] = (Process){1, 7ULL << 30}; found[1] = (Process){2, 4ULL << 30}; found[2] = (Process){3, -1ULL};
  *count = 3;
  return 0;
}

typedef struct { wchar_t *name; struct { uint32_t status; union { int64_t large; double real; }; } value; } Item;

int32_t PdhOpenQueryW(const wchar_t *source, void *data, void **query) { *query = query; return 0; }
int32_t PdhCollectQueryData(void *query) { return 0; }
int32_t PdhAddEnglishCounterW(void *query, const wchar_t *path, void *data, intptr_t *counter) {
  *counter = !wcscmp(path, L"\\GPU Process Memory(*)\\Shared Usage") + 2 * !wcscmp(path, L"\\GPU Process Memory(*)\\Dedicated Usage");
  return *counter ? 0 : 0xC0000BB8;
}
int32_t PdhGetFormattedCounterArrayW(intptr_t counter, uint32_t format, uint32_t *size, uint32_t *count, Item *items) {
  static wchar_t own[64];
  swprintf(own, 64, L"pid_%d_luid_0x0_0x1_phys_0", getpid());
  if (format != 0x400) return 0xC0000BBD;
  if (*size < 2 * sizeof(Item)) { *size = 2 * sizeof(Item); return 0x800007D2; }
  items[0] = (Item){own, {0, {(counter == 1 ? 3LL : 9LL) << 30}}};
  items[1] = (Item){L"pid_0_luid_0x0_0x1_phys_0", {0, {5LL << 30}}};
  *count = 2;
  return 0;
}
