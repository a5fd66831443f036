// Runs a long kernel three times and a short one twice, and prints a result and its own event's time.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>

int main(void) {
    const char *source = "kernel void grind(global int *x) { int i = get_global_id(0); for (int n = 0; n < 9000; n++) x[i] = x[i] * x[i] + n; }"
                         "kernel void bump(global int *x) { x[get_global_id(0)]++; }";
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "", NULL, NULL)) return 1;
    static int numbers[4096];
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof numbers, numbers, NULL);
    cl_event last;
    for (int launch = 0; launch < 5; launch++) {
        cl_kernel kernel = clCreateKernel(program, launch % 2 ? "bump" : "grind", NULL);
        clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){4096}, NULL, 0, NULL, launch == 4 ? &last : NULL);
    }
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL);
    cl_ulong start = 0, end = 0;
    clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_START, 8, &start, NULL);
    clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, 8, &end, NULL);
    printf("result=%d last_ns=%lu\n", numbers[9], end - start);
    return clReleaseEvent(last);
}
