// Loads an artifact that resizes an RGB picture, runs it and times it.
//
//   tensmith build examples/upscale.onnx --target cpu -o upscale.tsm
//   upscale upscale.tsm [DEVICE [IN.ppm OUT.ppm]]
#include <tensmith.hpp>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>

namespace {

struct Picture {
    std::vector<int64_t> shape; // 1 x height x width x 3
    std::vector<uint8_t> bytes;

    Picture(int64_t height, int64_t width) : shape{1, height, width, 3}, bytes(height * width * 3) {}
};

// Of the size that the model takes, or 640x480 if it takes any.
Picture gradient(const TensmithPort &port) {
    Picture picture(port.shape[1] < 0 ? 480 : port.shape[1], port.shape[2] < 0 ? 640 : port.shape[2]);
    const size_t width = picture.shape[2];
    for (size_t at = 0; at < picture.bytes.size(); at++) {
        const size_t row = at / 3 / width, column = at / 3 % width, channel = at % 3;
        picture.bytes[at] = static_cast<uint8_t>(row * channel + column);
    }
    return picture;
}

Picture read_ppm(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    std::string magic;
    int64_t width = 0, height = 0, brightest = 0;
    file >> magic >> width >> height >> brightest;
    file.get();
    if (!file || magic != "P6" || brightest != 255 || std::min(width, height) < 1 || std::max(width, height) > 16384) {
        throw std::runtime_error(path + " is not a binary PPM file with no comments, of up to 16384 pixels a side");
    }
    Picture picture(height, width);
    if (!file.read(reinterpret_cast<char *>(picture.bytes.data()), picture.bytes.size())) {
        throw std::runtime_error(path + " is cut short");
    }
    return picture;
}

void write_ppm(const std::string &path, const DLTensor &picture) {
    std::ofstream file(path, std::ios::binary);
    file << "P6\n" << picture.shape[2] << ' ' << picture.shape[1] << "\n255\n";
    file.write(static_cast<const char *>(picture.data), picture.shape[1] * picture.shape[2] * 3);
    if (!file.flush()) throw std::runtime_error(path + " could not be written");
}

bool is_one_picture(const std::vector<const TensmithPort *> &ports) {
    if (ports.size() != 1) return false;
    const TensmithPort &port = *ports[0];
    return port.dtype.code == kDLUInt && port.dtype.bits == 8 && port.ndim == 4 && port.shape[3] == 3;
}

void upscale(const std::vector<std::string> &arguments) {
    using Clock = std::chrono::steady_clock;
    using Milliseconds = std::chrono::duration<double, std::milli>;

    tensmith::Options options;
    if (arguments.size() > 1) options.device(arguments[1]);
    const auto opening = Clock::now();
    tensmith::Model model(arguments[0], options);
    const Milliseconds open = Clock::now() - opening;
    if (!is_one_picture(model.inputs()) || !is_one_picture(model.outputs())) {
        throw std::runtime_error("the model must take and give one picture, as 1 x height x width x 3 bytes");
    }

    const bool has_files = arguments.size() == 4;
    const Picture picture = has_files ? read_ppm(arguments[2]) : gradient(*model.inputs()[0]);
    const auto running = Clock::now();
    const DLTensor result = model.run({tensmith::view(picture.bytes.data(), picture.shape)})[0];
    const Milliseconds first = Clock::now() - running;
    if (has_files) write_ppm(arguments[3], result);

    std::vector<double> seconds = model.time(21);
    std::sort(seconds.begin(), seconds.end());

    for (const char *warning : model.warnings()) std::cerr << "warning: " << warning << '\n';
    std::cout << "device:    " << model.device() << " (" << model.device_name() << ")\n"
              << "target:    " << model.target() << '\n'
              << "picture:   " << picture.shape[2] << 'x' << picture.shape[1] << " -> " << result.shape[2] << 'x'
              << result.shape[1] << '\n'
              << "open:      " << open.count() << " ms\n"
              << "first run: " << first.count() << " ms, with copies\n"
              << "median:    " << seconds[seconds.size() / 2] * 1e3 << " ms, on the device\n";
}

} // namespace

int main(int count, char **words) {
    if (count != 2 && count != 3 && count != 5) {
        std::cerr << "usage: upscale MODEL.tsm [DEVICE [IN.ppm OUT.ppm]]\n";
        return 2;
    }
    try {
        upscale(std::vector<std::string>(words + 1, words + count));
    } catch (const std::exception &error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
