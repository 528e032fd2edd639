// libtensmith for C++11 and later: objects that free themselves, and exceptions in place of statuses.
// tensmith.h gives the rules for each call, and for threads.
#ifndef TENSMITH_HPP
#define TENSMITH_HPP

#include "tensmith.h"

#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace tensmith {

class Error : public std::runtime_error {
public:
    Error(TensmithStatus status, const char *message) : std::runtime_error(message), status_(status) {}
    TensmithStatus status() const noexcept { return status_; }

private:
    TensmithStatus status_;
};

inline void check(TensmithStatus status) {
    if (status != TENSMITH_STATUS_OK) throw Error(status, tensmith_last_error());
}

// Describes dense host memory as an input. It copies neither argument, so both must outlive it.
template <class T> DLTensor view(const T *data, const std::vector<int64_t> &shape) {
    static_assert(std::is_arithmetic<T>::value, "fill in a DLTensor yourself for other types, such as halves");
    const int code = std::is_same<T, bool>::value       ? TENSMITH_DL_BOOL
                     : std::is_floating_point<T>::value ? int{kDLFloat}
                     : std::is_signed<T>::value         ? int{kDLInt}
                                                        : int{kDLUInt};
    DLTensor tensor{};
    tensor.data = const_cast<T *>(data);
    tensor.device.device_type = kDLCPU;
    tensor.ndim = static_cast<int32_t>(shape.size());
    tensor.dtype = DLDataType{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * sizeof(T)), 1};
    tensor.shape = const_cast<int64_t *>(shape.data());
    return tensor;
}

// A temporary shape would be gone before the run.
template <class T> DLTensor view(const T *data, std::vector<int64_t> &&shape) = delete;

class Options {
public:
    Options() : options_(nullptr, tensmith_options_destroy) {
        TensmithOptions *made = nullptr;
        check(tensmith_options_create(&made));
        options_.reset(made);
    }

    Options &device(const std::string &name) & { return after(tensmith_options_set_device(get(), name.c_str())); }
    Options &threads(size_t count) & { return after(tensmith_options_set_threads(get(), count)); }
    Options &cache(const std::string &folder) & { return after(tensmith_options_set_cache(get(), folder.c_str())); }
    Options &no_cache() & { return after(tensmith_options_set_cache(get(), nullptr)); }

    // A temporary is passed on by value, so that the end of a chain can be kept.
    Options device(const std::string &name) && { return std::move(device(name)); }
    Options threads(size_t count) && { return std::move(threads(count)); }
    Options cache(const std::string &folder) && { return std::move(cache(folder)); }
    Options no_cache() && { return std::move(no_cache()); }

    TensmithOptions *get() const noexcept { return options_.get(); }

private:
    Options &after(TensmithStatus status) {
        check(status);
        return *this;
    }

    std::unique_ptr<TensmithOptions, void (*)(TensmithOptions *)> options_;
};

class Model {
public:
    explicit Model(const std::string &path, const Options &options = Options())
        : Model(tensmith_model_open, path.c_str(), options.get()) {}

    static Model from_memory(const void *bytes, size_t size, const Options &options = Options()) {
        return Model(tensmith_model_open_memory, bytes, size, options.get());
    }

    static Model in_place(const void *bytes, size_t size, const Options &options = Options()) {
        return Model(tensmith_model_open_in_place, bytes, size, options.get());
    }

    const char *device() const noexcept { return tensmith_model_device(get()); }
    const char *device_name() const noexcept { return tensmith_model_device_name(get()); }
    const char *target() const noexcept { return tensmith_model_target(get()); }
    std::vector<const char *> warnings() const { return list(tensmith_model_warning); }
    std::vector<const TensmithPort *> inputs() const { return list(tensmith_model_input); }
    std::vector<const TensmithPort *> outputs() const { return list(tensmith_model_output); }

    // The results point into the model, and are valid until its next run.
    std::vector<DLTensor> run(const std::vector<DLTensor> &inputs) {
        const DLTensor *results = nullptr;
        check(tensmith_model_run(get(), inputs.data(), inputs.size(), &results));
        return std::vector<DLTensor>(results, results + tensmith_model_output_count(get()));
    }

    // The seconds that each of `runs` more runs takes.
    std::vector<double> time(size_t runs) {
        std::vector<double> seconds(runs);
        check(tensmith_model_time(get(), runs, seconds.data()));
        return seconds;
    }

    TensmithModel *get() const noexcept { return model_.get(); }

private:
    template <class... Parameters, class... Arguments>
    Model(TensmithStatus (*open)(Parameters...), Arguments... arguments) : model_(nullptr, tensmith_model_close) {
        TensmithModel *opened = nullptr;
        check(open(arguments..., &opened));
        model_.reset(opened);
    }

    template <class T> std::vector<T> list(T (*at)(const TensmithModel *, size_t)) const {
        std::vector<T> items;
        while (T item = at(get(), items.size())) items.push_back(item);
        return items;
    }

    std::unique_ptr<TensmithModel, void (*)(TensmithModel *)> model_;
};

} // namespace tensmith

#endif
