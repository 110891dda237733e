name: chondra
display_name: chondra
contributions:
  commands:
    - id: chondra.panel
      title: Knee segmentation
      python_name: chondra.viewer.panel:Panel
  widgets:
    - command: chondra.panel
      display_name: Knee segmentation
