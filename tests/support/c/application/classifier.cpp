// The model behind C++ names.
#include "application.h"

namespace app
{

template <typename T, size_t N> struct array {
    T values[N];
};

KEPT int predict(const int8_t *in, int8_t *out)
{
    return invoke(in, out);
}

KEPT int predict(double value)
{
    return sizeof value;
}

KEPT void scores(const array<int8_t, SIZE> &in, array<int8_t, SIZE> &out)
{
    invoke(in.values, out.values);
}

KEPT void either(const int8_t *in, int8_t *out)
{
    invoke(in, out);
}

KEPT void either(const uint8_t *, uint8_t *)
{
}

template <typename T> KEPT void generic(const T *in, T *out)
{
    invoke(in, out);
}
template void generic(const int8_t *, int8_t *);

KEPT void crashes(const int8_t *, int8_t *out)
{
    *out = *reinterpret_cast<volatile int8_t *>(0xC0000000);
}

namespace
{

array<int8_t, SIZE> features, results;

class Classifier
{
  public:
    int (*run)(const int8_t *, int8_t *) = invoke;

    KEPT int Classify(const int8_t *in, int8_t *out) const
    {
        return run(in, out);
    }

    KEPT int operator()(const int8_t *in, int8_t *out)
    {
        return run(in, out);
    }

    KEPT int Invoke()
    {
        return run(features.values, results.values);
    }
};

} // namespace
} // namespace app

void use_classifier(void)
{
    app::Classifier classifier;
    classifier.Classify(app::features.values, app::results.values);
    classifier.Invoke();
    classifier(app::features.values, app::results.values);
}
