from prometheus_client.parser import text_string_to_metric_families


def scrape(gateway, **request):
    """A function that sums the samples of a metric that have the given labels."""
    text = gateway.http.get("/metrics", **request).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"tensorgate_{name}" and labels.items() <= s.labels.items()
        )

    total.samples = samples
    return total
