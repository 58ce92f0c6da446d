<template><span hidden></span></template>

<script>
module.exports = {
  mounted() {
    // sessionStorage belongs to one tab, and lasts through its reloads.
    const token = sessionStorage.getItem("fedmarket") || crypto.randomUUID();
    sessionStorage.setItem("fedmarket", token);
    this.timer = setInterval(() => {
      if (!solara.debug.reconnectCount) return this.tick(token);
      // Updates that were under way when the connection broke are lost, so the page is made anew.
      clearInterval(this.timer);
      location.reload();
    }, 150);
  },
  destroyed() {
    clearInterval(this.timer);
  },
};
</script>
