// Takes light or dark from the Airflow UI around the page. On its own, the page follows the system.
if (window.frameElement) {
  const airflow = parent.document.documentElement;
  const copy = () => {
    document.documentElement.style.colorScheme = airflow.classList.contains("dark") ? "dark" : "light";
  };
  new MutationObserver(copy).observe(airflow, { attributeFilter: ["class"] });
  copy();
}
