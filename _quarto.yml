project:
  type: website
  output-dir: _docs
  render: [nbs/index.ipynb, "nbs/**/*.ipynb"]  # the first is the home page
  resources: [site/katex, site/explorer]
ipynb-filters: [site/nbfilter.py]

format:
  html:
    toc: true
    grid: {body-width: 900px, sidebar-width: 240px, margin-width: 200px}
    css: site/style.css
    code-overflow: scroll
    html-math-method: {method: katex, url: /site/katex/}

website:
  title: CLEAR
  page-navigation: true
  favicon: site/favicon.png
  sidebar:
    collapse-level: 1
    contents:  # named one by one, since a pattern would nest the pages under their folders
      - {text: Home, href: nbs/index.ipynb}
      - {text: Explorer, href: nbs/explorer.ipynb}
      - section: "1. Rendering distractions"
        contents:
          - nbs/course/01a_simulator.ipynb
          - nbs/course/01b_camera.ipynb
          - nbs/course/01c_clips.ipynb
          - nbs/course/01d_distractions.ipynb
      - section: "2. Offline datasets"
        contents:
          - nbs/course/02a_behaviour.ipynb
          - nbs/course/02b_episodes.ipynb
          - nbs/course/02c_store.ipynb
          - nbs/course/02d_generate.ipynb
          - nbs/course/02e_gallery.ipynb
          - nbs/course/02f_windows.ipynb
      - section: "3. The ExoPOMDP"
        contents:
          - nbs/course/03a_information.ipynb
          - nbs/course/03b_exopomdp.ipynb
          - nbs/course/03c_superfluous.ipynb
      - section: "4. The ELBO"
        contents:
          - nbs/course/04a_bounds.ipynb
          - nbs/course/04b_layers.ipynb
          - nbs/course/04c_images.ipynb
          - nbs/course/04d_rssm.ipynb
          - nbs/course/04e_methods.ipynb
          - nbs/course/04f_single_latent.ipynb
          - nbs/course/04g_two_latents.ipynb
      - section: "5. The regulariser"
        contents:
          - nbs/course/05a_bounds.ipynb
          - nbs/course/05b_clear.ipynb
          - nbs/course/05c_optima.ipynb
      - section: "6. Training"
        contents:
          - nbs/course/06a_update.ipynb
          - nbs/course/06b_graph.ipynb
          - nbs/course/06c_training.ipynb
          - nbs/course/06d_pipeline.ipynb
          - nbs/course/06e_speed.ipynb
      - section: "7. Offline RL"
        contents:
          - nbs/course/07a_critics.ipynb
          - nbs/course/07b_td3bc.ipynb
          - nbs/course/07c_controls.ipynb
          - nbs/course/07d_rollouts.ipynb
      - section: "8. What did it learn?"
        contents:
          - nbs/course/08a_probes.ipynb
          - nbs/course/08b_what_it_learned.ipynb
      - section: "9. The ablation"
        contents:
          - nbs/course/09a_statistics.ipynb
          - nbs/course/09b_ablation.ipynb
      - section: Baselines
        contents:
          - nbs/baselines/00_overview.ipynb
          - nbs/baselines/00b_rewards.ipynb
          - nbs/baselines/01_slac.ipynb
          - nbs/baselines/02_tia.ipynb
          - nbs/baselines/03_denoised_mdp.ipynb
          - nbs/baselines/04_iso_dream.ipynb
          - nbs/baselines/05_repo.ipynb
          - nbs/baselines/06_infopower.ipynb
          - nbs/baselines/07_stacks.ipynb
          - nbs/baselines/08_bc.ipynb
          - nbs/baselines/09_drqv2.ipynb
          - nbs/baselines/10_invdyn.ipynb
          - nbs/baselines/11_acro.ipynb
          - nbs/baselines/12_infogating.ipynb
          - nbs/baselines/13_dinov2.ipynb
      - section: "10. The comparison"
        contents:
          - nbs/course/10a_comparison.ipynb
          - nbs/course/10b_clear_plus.ipynb
      - section: "11. Disentangling"
        contents:
          - nbs/diswm/11a_video_model.ipynb
          - nbs/diswm/11b_disentanglement.ipynb
      - {text: "12. Latent distillation", href: nbs/diswm/12_distillation.ipynb}
      - section: "13. Learning in imagination"
        contents:
          - nbs/diswm/13a_imagination.ipynb
          - nbs/diswm/13b_dreamer.ipynb
          - nbs/diswm/13c_practice.ipynb
      - section: Online baselines
        contents:
          - nbs/baselines/14_finetuning.ipynb
          - nbs/baselines/15_curl_ted.ipynb
      - {text: "14. Transfer results", href: nbs/diswm/14_results.ipynb}
      - section: How-to
        contents:
          - nbs/howto/own_data.ipynb
          - nbs/howto/own_videos.ipynb
          - nbs/howto/own_method.ipynb
          - nbs/howto/cluster.ipynb
          - nbs/howto/troubleshooting.ipynb
      - section: Appendix
        contents:
          - nbs/appendix/sac.ipynb
          - nbs/appendix/behaviour_training.ipynb
          - nbs/appendix/by_hand.ipynb
          - nbs/appendix/seeds_together.ipynb
          - nbs/appendix/blobs.ipynb
          - nbs/appendix/muon.ipynb
      - section: Reference
        contents:
          - nbs/reference/results.ipynb
          - nbs/reference/performance.ipynb
          - nbs/reference/cli.ipynb
          - nbs/reference/api.ipynb
          - nbs/reference/names.ipynb
          - nbs/reference/studies.ipynb
          - nbs/reference/formats.ipynb
          - nbs/reference/notation.ipynb
          - nbs/reference/equations.ipynb
          - nbs/reference/differences.ipynb
          - nbs/reference/paper_slips.ipynb
          - nbs/reference/developing.ipynb
          - nbs/reference/credits.ipynb
      - section: Plumbing
        contents:
          - nbs/plumbing/bench.ipynb
          - nbs/plumbing/bench_runs.ipynb
          - nbs/plumbing/bench_table.ipynb
          - nbs/plumbing/bench_updates.ipynb
          - nbs/plumbing/cells.ipynb
          - nbs/plumbing/checkpoints.ipynb
          - nbs/plumbing/claims.ipynb
          - nbs/plumbing/cli.ipynb
          - nbs/plumbing/course.ipynb
          - nbs/plumbing/cuda.ipynb
          - nbs/plumbing/demo.ipynb
          - nbs/plumbing/demo_report.ipynb
          - nbs/plumbing/doctor.ipynb
          - nbs/plumbing/errors.ipynb
          - nbs/plumbing/exporting.ipynb
          - nbs/plumbing/feeding.ipynb
          - nbs/plumbing/files.ipynb
          - nbs/plumbing/footage.ipynb
          - nbs/plumbing/import_arrays.ipynb
          - nbs/plumbing/import_columns.ipynb
          - nbs/plumbing/import_episodes.ipynb
          - nbs/plumbing/import_fields.ipynb
          - nbs/plumbing/import_lerobot.ipynb
          - nbs/plumbing/import_minari.ipynb
          - nbs/plumbing/import_pixels.ipynb
          - nbs/plumbing/importing.ipynb
          - nbs/plumbing/jobs.ipynb
          - nbs/plumbing/opengl.ipynb
          - nbs/plumbing/package.ipynb
          - nbs/plumbing/pages.ipynb
          - nbs/plumbing/patterns.ipynb
          - nbs/plumbing/plots.ipynb
          - nbs/plumbing/portrait.ipynb
          - nbs/plumbing/progress.ipynb
          - nbs/plumbing/provenance.ipynb
          - nbs/plumbing/replay.ipynb
          - nbs/plumbing/report.ipynb
          - nbs/plumbing/results.ipynb
          - nbs/plumbing/runs.ipynb
          - nbs/plumbing/scenery.ipynb
          - nbs/plumbing/scoring.ipynb
          - nbs/plumbing/settings.ipynb
          - nbs/plumbing/slurm.ipynb
          - nbs/plumbing/study.ipynb
          - nbs/plumbing/study_file.ipynb
          - nbs/plumbing/study_report.ipynb
          - nbs/plumbing/tables.ipynb
          - nbs/plumbing/testing.ipynb
          - nbs/plumbing/transfer.ipynb
          - nbs/plumbing/transfer_settings.ipynb
          - nbs/plumbing/workers.ipynb
          - nbs/plumbing/writer.ipynb
