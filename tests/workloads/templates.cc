// C++ names and inlining: templates, operators, lambdas, constructors and anonymous namespaces.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace shapes {
struct Shape {
	virtual ~Shape() = default;
	virtual long area() const = 0;
};

template <typename T, int Sides> struct Polygon : Shape {
	T side;
	explicit Polygon(T side) : side(side) {}
	long area() const override { return side * side * Sides; }
	__attribute__((noinline)) bool operator<(const Polygon &other) const { return side < other.side; }
};
}

namespace {
__attribute__((noinline)) long total(std::vector<std::unique_ptr<shapes::Shape>> &all)
{
	std::map<std::string, long> by_name;

	std::sort(all.begin(), all.end(), [](auto &a, auto &b) { return a->area() < b->area(); });
	std::function<std::string(long)> name = [](long area) { return std::to_string(area); };
	for (auto &shape : all)
		by_name[name(shape->area())]++;
	return by_name.size();
}
}

int main(int argc, char **)
{
	using Square = shapes::Polygon<long, 4>;
	std::vector<std::unique_ptr<shapes::Shape>> all;

	for (int i = 0; i < argc * 100; i++)
		all.push_back(std::make_unique<Square>(i));
	return total(all) == 0 || Square(argc) < Square(0);
}
